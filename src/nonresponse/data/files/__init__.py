"""Tables in and out of files, with a record of what reading found."""

from nonresponse.data.files.book import codebook
from nonresponse.data.files.codes import parse_missing
from nonresponse.data.files.output import atomic_write, check_output
from nonresponse.data.files.reading import read
from nonresponse.data.files.writing import check_table_output, write

__all__ = [
    "atomic_write",
    "check_output",
    "check_table_output",
    "codebook",
    "parse_missing",
    "read",
    "write",
]
