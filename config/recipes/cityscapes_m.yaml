base: cityscapes_s
variant: m
