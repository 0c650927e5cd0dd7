"""Reading the models of other programs: nnU-Net's results, and MONAI bundles."""
