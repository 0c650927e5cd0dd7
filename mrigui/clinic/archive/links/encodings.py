"""The classes of object and the transfer syntaxes that a retrieval accepts: all that mrigui can read."""

from pydicom import uid
from pydicom.uid import UID

UNCOMPRESSED = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
LOSSLESS = (
    *(uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless),
    *(uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian),
)
LOSSY = (uid.JPEGLSNearLossless, uid.JPEG2000, uid.JPEGBaseline8Bit)

_SECONDARY_CAPTURE = uid.SecondaryCaptureImageStorage
OFTEN_COMPRESSED = (
    *(uid.MRImageStorage, uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedMRImageStorage),
    *(uid.EnhancedMRColorImageStorage, uid.CTImageStorage, uid.EnhancedCTImageStorage),
    *(_SECONDARY_CAPTURE, uid.SegmentationStorage),
)
"""C-GET can ask for 127 pairs of a class and its encodings. These classes get one for each compression."""
OTHER_IMAGES = (
    *(uid.LegacyConvertedEnhancedCTImageStorage, uid.PositronEmissionTomographyImageStorage),
    *(uid.EnhancedPETImageStorage, uid.ParametricMapStorage, uid.MultiFrameTrueColorSecondaryCaptureImageStorage),
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
)
AMONG_IMAGES = (
    *(uid.RawDataStorage, uid.MRSpectroscopyStorage, uid.GrayscaleSoftcopyPresentationStateStorage),
    *(uid.KeyObjectSelectionDocumentStorage, uid.BasicTextSRStorage, uid.EnhancedSRStorage),
    *(uid.ComprehensiveSRStorage, uid.Comprehensive3DSRStorage, uid.EncapsulatedPDFStorage),
    *(uid.RealWorldValueMappingStorage, uid.SpatialRegistrationStorage),
    UID("1.3.12.2.1107.5.9.1"),  # Siemens's non-image object
    *(UID(f"1.3.46.670589.11.0.0.12.{number}") for number in (1, 2, 4)),  # Philips's spectrum, series data, exam card
)
"""What scanners put into a series beside its images. Some nodes break off unless they can send these too."""


def compressions_of(sop_class: str) -> tuple[UID, ...]:
    """The readable syntaxes of a class other than the two plain ones, with those that lose nothing first."""
    # Extended JPEG can be decoded with 8 bits only. MR and CT have 12, so the node should unpack those itself.
    extended = (uid.JPEGExtended12Bit,) if sop_class == _SECONDARY_CAPTURE else ()
    return (*LOSSLESS, *LOSSY, *extended)


def is_readable(sop_class: str, syntax: str) -> bool:
    """Whether an object of this class can be read in this transfer syntax."""
    return syntax in UNCOMPRESSED or syntax in compressions_of(sop_class)


def is_image(sop_class: str) -> bool:
    """Whether objects of this class hold images or labels."""
    return sop_class in (*OFTEN_COMPRESSED, *OTHER_IMAGES) or "Image Storage" in UID(sop_class).name
