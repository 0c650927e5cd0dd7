"""The DICOM objects that results become: images, a SEG, a colour overlay, a structured report and a PDF."""
