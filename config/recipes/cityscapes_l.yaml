base: cityscapes_s
variant: l
