// The Train button and its dialog.

import { address, call } from "./api.js";
import { byId, counted, element, setText } from "./dom.js";

const STARTS = {
  default: [
    "The default model",
    "The usual choice. Your model is then for non-commercial use only.",
  ],
  fast: ["The fast model", "For a small computer. Also for non-commercial use only."],
  resnet18: ["ResNet-18", "Free of that licence. It is downloaded, and your model is slower."],
};
const TITLES = {
  running: "Training",
  done: "Your model is ready",
  cancelled: "The training was cancelled",
  failed: "The training failed",
};
const FEW_FRAMES = 5;

export class Training {
  /** `saved()` waits for the strokes, and `show` takes a new state. */
  constructor(saved, show) {
    this.dialog = byId("training");
    this.refusal = "";
    const request = async (method, body) => {
      try {
        this.refusal = "";
        show(await call(method, "run", body));
      } catch (error) {
        this.refusal = error.message;
        this.render(this.state);
      }
    };
    byId("train").onclick = () => this.dialog.showModal();
    byId("cancel-run").onclick = () => request("DELETE");
    byId("run-form").onsubmit = async (event) => {
      event.preventDefault();
      await saved();
      request("POST", { start: new FormData(byId("run-form")).get("start") });
    };
    byId("copy").onclick = async () => {
      getSelection().selectAllChildren(byId("launch"));
      await navigator.clipboard.writeText(byId("launch").textContent);
      setText(byId("copy"), "Copied");
      setTimeout(() => setText(byId("copy"), "Copy"), 2000);
    };
  }

  render(state) {
    const { run } = state;
    const [stage, wasRunning] = [run?.stage, this.state?.run?.stage === "running"];
    this.state = state;
    // The dialog must not take the keys from someone who is painting, so the button tells them.
    if (wasRunning && stage !== "running") this.isNews = true;
    if (this.dialog.open) this.isNews = false;
    let label = "Train";
    if (stage === "running")
      label = run.epochs ? `Training ${run.epoch}/${run.epochs}` : "Training…";
    else if (this.isNews) label = stage === "done" ? "Model ready" : "Training stopped";
    setText(byId("train"), label);

    setText(byId("run-title"), TITLES[stage] ?? "Train PIDNet");
    this.dialog.classList.toggle("wide", stage === "done");
    byId("run-progress").hidden = stage !== "running";
    byId("run-result").hidden = stage !== "done";
    byId("run-form").hidden = stage === "running";
    byId("run-details").hidden = !run;
    setText(
      byId("run-log"),
      run ? [...run.log, "", `The whole log is in ${run.folder}`].join("\n") : "",
    );
    const cause = stage === "failed" ? `Its last words: ${run.log.at(-1) ?? "none"}` : "";
    setText(byId("run-error"), this.refusal || cause);
    if (stage === "running") showProgress(run);
    if (stage === "done") this.showResult(run);
    showForm(state);
  }

  showResult({ folder, launch, pictures, summary }) {
    setText(byId("launch"), launch);
    setText(byId("run-licence"), summary?.licence ? `Licence: ${summary.licence}` : "");
    byId("run-pictures-title").hidden = !pictures.length;
    if (this.pictured === folder) return;
    this.pictured = folder;
    const source = (name) => address(`run/${encodeURIComponent(name)}`, { folder });
    byId("run-pictures").replaceChildren(
      ...pictures.map((name) => element("img", { src: source(name), alt: name, title: name })),
    );
  }
}

function showProgress({ epoch, epochs, seconds }) {
  const time = `${Math.floor(seconds / 60)}:${`${seconds % 60}`.padStart(2, "0")}`;
  let step = `Epoch ${epoch} of ${epochs} is done`;
  if (!epochs) step = "The teacher labels your frames, and the first epoch follows";
  else if (epoch === epochs) step = "Preparing the model for the robot";
  setText(byId("run-step"), `${time} · ${step}`);
  if (epochs) byId("run-bar").value = epoch / (epochs + 1);
  else byId("run-bar").removeAttribute("value");
}

function showForm({ run, starts, classes, painted, frames, adding }) {
  byId("run-form").classList.toggle("again", Boolean(run));
  setText(byId("start-run"), run ? "Train again" : "Start training");
  const others = counted(frames.length - painted.length, "other frame");
  setText(
    byId("run-intro"),
    `The teacher learns from your strokes on ${counted(painted.length, "frame")} and labels ${others}. ` +
      `PIDNet then learns from them all, which takes some minutes.${starts.length ? " Start from:" : ""}`,
  );
  if (!byId("starts").children.length) byId("starts").append(...starts.map(startChoice));

  const unpainted = classes.filter((each) => !each.frames).map((each) => each.name);
  const canTrain = classes.length - unpainted.length >= 2;
  let warning = "";
  if (!canTrain) warning = "Paint at least two classes first.";
  else if (unpainted.length) warning = `Without strokes, it cannot learn: ${unpainted.join(", ")}.`;
  else if (adding) warning = "Frames are still being added. It learns only from those that are in.";
  else if (painted.length < FEW_FRAMES)
    warning = "Strokes on ten frames or more give a better model.";
  setText(byId("run-warning"), warning);
  byId("start-run").disabled = !canTrain;
}

function startChoice(value, index) {
  const [title, note] = STARTS[value];
  const input = element("input", { type: "radio", name: "start", value, checked: index === 0 });
  return element("label", {}, input, title, element("span", { className: "note" }, note));
}
