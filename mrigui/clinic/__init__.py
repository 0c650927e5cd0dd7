"""Getting results to where they are read: DICOM objects and files, and a PACS."""
