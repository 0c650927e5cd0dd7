"""The image formats of other research tools: NRRD, MetaImage, PAR/REC, MINC and AFNI."""
