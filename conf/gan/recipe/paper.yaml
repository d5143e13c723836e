# What SACuP does differently under recipe=paper.
inpaint: pix2pix
