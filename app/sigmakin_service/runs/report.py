"""What a run tells its caller."""

from dataclasses import dataclass

from sigmakin_service.production import Totals


@dataclass(frozen=True)
class ProcessReport:
    process: str
    number: int  # the IDPRUP of its events
    cross_section: float
    cross_section_error: float
    events: int


@dataclass(frozen=True)
class RunReport(Totals):
    unit: str  # pb, or GeV for a decay
    events_per_second: float  # after training, output included
    seconds: dict[str, float]  # to compile, to train and to generate
    processes: list[ProcessReport]
    scan_point: dict[str, float]
    files: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Preparation:
    """The cross section is the estimate from the end of training."""

    cross_section: float
    cross_section_error: float
    unit: str
    seconds: dict[str, float]
    processes: list[ProcessReport]
    scan_point: dict[str, float]
    files: list[str]
    warnings: list[str]
