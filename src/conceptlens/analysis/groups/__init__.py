"""Finds images that are not independent: copies, near copies and neighbouring video frames."""

from conceptlens.analysis.groups.finding import find_groups
from conceptlens.analysis.groups.names import check_group_by
from conceptlens.analysis.groups.result import Groups, Reason
from conceptlens.analysis.groups.thumbnails import DESCRIPTOR_SIZE, descriptor

__all__ = ["DESCRIPTOR_SIZE", "Groups", "Reason", "check_group_by", "descriptor", "find_groups"]
