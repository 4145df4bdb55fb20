"""The sets of flags that a verb takes as one parameter, beside its own."""

from dataclasses import dataclass, field
from typing import Any

from cyclopts import Parameter

from nonresponse.cli.flags import Cap, given
from nonresponse.cli.output import Output
from nonresponse.cli.reading import Reading
from nonresponse.cli.sampling import InferenceFlags


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Common:
    """For every verb that reads a file and shows a result."""

    reading: Reading = field(default_factory=Reading)
    output: Output = field(default_factory=Output)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Fitting(Common):
    """For every verb that fits one model."""

    max_iterations: Cap = None
    inference: InferenceFlags = field(default_factory=InferenceFlags)

    def keywords(self, **own: Any) -> dict[str, Any]:
        """These flags and the verb's `own`, as far as the user set them."""
        return given(**own, max_iterations=self.max_iterations) | self.inference.keywords()


COMMON, FITTING = Common(), Fitting()
