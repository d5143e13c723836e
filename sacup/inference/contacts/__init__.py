"""Contacts: objects that are linked across frames and tiles, measured in metres and georeferenced."""

from sacup.inference.contacts.files import CONTACTS_FILE, list_contact_files, write_contact_files
from sacup.inference.contacts.overlay_video import OverlayVideoWriter

__all__ = ["CONTACTS_FILE", "OverlayVideoWriter", "list_contact_files", "write_contact_files"]
