base: camvid_s
variant: m
