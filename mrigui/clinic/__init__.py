"""Getting results to where they are read: DICOM, a PACS, and a queue of cases."""
