"""What a de-identified copy may hold. Whatever is not allowed here is left out, at any depth.

This is stricter than the basic profile (PS3.15 table E.1-1), which keeps what it does not list: no
free text passes, since a name can be typed into any field.
"""

# ruff: noqa: SIM905 (list literals would be formatted one term to a line)

from federation.imaging.dicom_tags import as_code

#: The groups that describe the image, its acquisition, geometry and display. Their numbers are kept,
#: and their coded strings are kept as far as `TERMS` has them.
TECHNICAL_GROUPS = frozenset({0x0008, 0x0018, 0x0020, 0x0028, 0x2050})

#: Kept, with the same rules applied to their items.
SEQUENCES = frozenset(
    """
    ModalityLUTSequence VOILUTSequence SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence
    PixelMeasuresSequence PixelValueTransformationSequence FrameVOILUTSequence PlanePositionSequence
    PlaneOrientationSequence FramePixelDataPropertiesSequence FrameAnatomySequence FrameContentSequence
    AnatomicRegionSequence DimensionOrganizationSequence DimensionIndexSequence
    IrradiationEventIdentificationSequence CTImageFrameTypeSequence CTAcquisitionTypeSequence
    CTAcquisitionDetailsSequence CTTableDynamicsSequence CTPositionSequence CTGeometrySequence
    CTReconstructionSequence CTExposureSequence CTXRayDetailsSequence
    """.split()
)

#: Tables of numbers that are stored as bytes. Each is kept only beside its descriptor.
LOOKUP_TABLES = {"LUTData": "LUTDescriptor"} | {
    f"{form}{colour}PaletteColorLookupTableData": f"{colour}PaletteColorLookupTableDescriptor"
    for form in ("", "Segmented")
    for colour in ("Red", "Green", "Blue")
}

#: Replaced by pseudonyms.
UIDS = frozenset(
    """
    SOPInstanceUID SeriesInstanceUID StudyInstanceUID FrameOfReferenceUID IrradiationEventUID
    DimensionOrganizationUID ConcatenationUID SOPInstanceUIDOfConcatenationSource
    SynchronizationFrameOfReferenceUID
    """.split()
)

#: A valid file must have these, but they may be empty.
EMPTIED = frozenset(
    """
    PatientName PatientID PatientBirthDate PatientSex ReferringPhysicianName StudyID StudyDate StudyTime
    AccessionNumber PositionReferenceIndicator AcquisitionContextSequence ContrastBolusAgent
    """.split()
)

_REMOVED, _DAY, _TIME = "REMOVED", "19000101", "000000"
#: Some kinds of valid file must have a value in these.
DUMMIES = {
    "ContentDate": _DAY,
    "ContentTime": _TIME,
    "StackID": "1",
    **dict.fromkeys(
        ("AcquisitionDateTime", "FrameAcquisitionDateTime", "FrameReferenceDateTime"), _DAY + _TIME
    ),
    **dict.fromkeys(
        """
        Manufacturer ManufacturerModelName DeviceSerialNumber SoftwareVersions ConvolutionKernel FilterType
        PulseSequenceName PixelSpacingCalibrationDescription CodeMeaning
        """.split(),
        _REMOVED,
    ),
}

#: Counters, which some systems fill with a date or an order number.
COUNTERS = frozenset({"SeriesNumber", "AcquisitionNumber", "InstanceNumber"})
MAX_COUNTER = 99_999

#: Terms of PS3.3 for coded strings, by `as_code` of their spelling. Any other becomes OTHER.
TERMS = {
    as_code(term): term
    for term in (
        "FOR PRESENTATION",
        "FOR PROCESSING",
        "PALETTE COLOR",
        "NO TRIGGER",
        "SCREEN SAVE",
        *"""
        YES NO Y N NONE MIXED 00 01 L R B U LEFT RIGHT ORIGINAL DERIVED PRIMARY SECONDARY AXIAL VOLUME
        REFORMATTED LOCALIZER SCOUT TOPOGRAM SURVIEW SCANOGRAM MONOCHROME MONOCHROME1 MONOCHROME2 COLOR
        TRUE_COLOR RGB YBR_FULL YBR_FULL_422 YBR_ICT YBR_RCT IDENTITY INVERSE LINEAR LINEAR_EXACT SIGMOID LIN
        LOG ISO_10918_1 ISO_14495_1 ISO_15444_1 ISO_15444_15 DV DI DF WSD SD SI DRW SYN HFP HFS HFDR HFDL FFP
        FFS FFDR FFDL CW CC PRODUCT RESEARCH SERVICE SAMPLED DISTORTED SEQUENCED SPIRAL CONSTANT_ANGLE
        STATIONARY FREE FILTER_BACK_PROJ ITERATIVE BRAIN SOFT_TISSUE LUNG BONE DIRECT SCINTILLATOR STORAGE
        FILM AREA SLOT CARM COLUMN RECTANGLE ROUND HEXAGONAL RECTANGULAR CIRCULAR POLYGONAL GEOMETRY FIDUCIAL
        SOURCE EXTERNAL PASSTHRU ROW COL 2D 3D SE IR GR EP RM SK MTC SS TRSS SP MP OSP
        LANDSCAPE PORTRAIT MAGNITUDE
        PHASE REAL IMAGINARY UNKNOWN T1 T2 T2_STAR PROTON_DENSITY DIFFUSION PERFUSION SPIN GRADIENT BOTH
        SINGLE PARTIAL FULL RECTILINEAR CENTRIC FAT WATER SLAB CYLINDER SPHERE
        """.split(),
    )
}

#: Coded strings that the copy leaves out or writes itself.
NOT_COPIED = frozenset(
    """
    SpecificCharacterSet ModifyingDeviceID Modality BodyPartExamined ViewPosition
    LongitudinalTemporalInformationModified
    """.split()
)
