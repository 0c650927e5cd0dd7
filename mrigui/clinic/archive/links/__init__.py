"""The two ways of speaking to a node, DICOM's own protocol and DICOMweb, behind one interface."""
