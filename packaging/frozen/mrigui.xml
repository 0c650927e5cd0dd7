<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-nifti">
    <comment>NIfTI scan</comment>
    <glob pattern="*.nii"/>
    <glob pattern="*.nii.gz"/>
  </mime-type>
  <mime-type type="application/x-mgh">
    <comment>FreeSurfer scan</comment>
    <glob pattern="*.mgh"/>
    <glob pattern="*.mgz"/>
  </mime-type>
  <mime-type type="application/x-nrrd">
    <comment>NRRD scan</comment>
    <glob pattern="*.nhdr"/>
    <glob pattern="*.nrrd"/>
  </mime-type>
  <mime-type type="application/x-metaimage">
    <comment>MetaImage scan</comment>
    <glob pattern="*.mha"/>
    <glob pattern="*.mhd"/>
  </mime-type>
  <mime-type type="application/x-minc">
    <comment>MINC scan</comment>
    <glob pattern="*.mnc"/>
  </mime-type>
  <mime-type type="application/x-mri-kspace">
    <comment>Raw MRI data</comment>
    <glob pattern="*.cfl"/>
    <glob pattern="*.mrd"/>
  </mime-type>
</mime-info>
