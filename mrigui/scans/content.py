"""Deciding what a scan's voxels are. It is done once, on reading."""

from dataclasses import replace

from mrigui.scans.volume import Content, Volume


def recognise_content(volume: Volume) -> Volume:
    """The volume with the `content` that its headers give it."""
    image_type = volume.acquisition.get("ImageType")
    if isinstance(image_type, list) and ("P" in image_type or "PHASE" in image_type):
        return replace(volume, content=Content.PHASE)
    return volume
