"""Labelling a scan: placing it in the atlas, labelling its voxels, tidying the labels and judging them."""
