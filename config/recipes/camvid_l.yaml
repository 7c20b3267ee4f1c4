base: camvid_s
variant: l
