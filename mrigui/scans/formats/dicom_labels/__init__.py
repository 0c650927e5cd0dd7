"""Reading a DICOM SEG as labels on the series that it was made from."""
