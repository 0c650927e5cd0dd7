"""De-identified copies of DICOM studies, after the basic profile of PS3.15, Annex E."""

WHAT_REMAINS = (
    "The pixels are unchanged: a face can still be drawn from a scan of the head, and text that is burnt into an image "
    "remains. Look at the copy before you pass it on."
)
