"""What every notebook starts with: a corpus, cached experiments, and the display and saving of results."""

import hashlib
import re
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import pandas as pd
from IPython.display import Audio, Image, display
from matplotlib.figure import Figure
from matplotlib.pyplot import close as close_figure
from matplotlib.text import Text
from platformdirs import user_cache_path

from speakerlab._utils.cache import Cache
from speakerlab._utils.errors import InputError
from speakerlab._utils.files import BUNDLE_DIRECTORY, StrPath, write_atomically, write_output
from speakerlab._utils.parallel import workers
from speakerlab._utils.parameters import parse_list, parse_value, validate_seed
from speakerlab._utils.text import escape_markdown
from speakerlab.audio.sound import SAMPLE_RATE_HZ, Sound
from speakerlab.corpora.corpus import Corpus
from speakerlab.corpora.duplicates import find_duplicates
from speakerlab.corpora.loading import load_corpus
from speakerlab.evaluation.conditions import Test
from speakerlab.evaluation.protocol import prepare, run_trials
from speakerlab.evaluation.provenance import get_provenance
from speakerlab.notebook.config import read_run_config
from speakerlab.notebook.figure_cache import render_cached_figure
from speakerlab.notebook.privacy import Pseudonyms
from speakerlab.plots.style import apply_style
from speakerlab.plots.tables import format_csv, format_html, format_latex
from speakerlab.systems.base import System

RESULTS_DIRECTORY = BUNDLE_DIRECTORY / "data" / "results"
#: Displayed pixels per printed inch, at which 8 pt text is legible on a screen.
SCREEN_DPI = 110


class Lab:
    """A notebook's corpus, cache, workers and outputs.

    Parameters
    ----------
    prefix : str
        Starts the file name of each figure and table.
    corpus : path
        See `speakerlab.load_corpus`.
    out_dir : path
        Figures and tables are saved under it; with "" they are only shown.
    seed : int
    jobs, scheduler
        See `speakerlab.workers`. They apply until `close`.
    style : {"column", "page", "slide"}, optional
        The default is that of ``speakerlab run --style``, or "page".

    Attributes
    ----------
    source : Corpus
        The corpus as loaded.
    corpus : Corpus
        The same with roles, and without duplicate recordings.
    development_set, evaluation_set : Corpus
        Its first subset, for studying settings, and its last, for results on one subset.
    condition : str
        The primary test condition.
    cached : callable
        ``lab.cached(function, *arguments)`` calls a function of the package through the disk cache.
    """

    parse_value = staticmethod(parse_value)
    parse_list = staticmethod(parse_list)

    def __init__(
        self,
        prefix: str,
        corpus: StrPath = "sample",
        out_dir: StrPath = "",
        seed: int = 0,
        jobs: int = -1,
        scheduler: str = "",
        style: str | None = None,
    ) -> None:
        self._config = read_run_config()
        self.prefix, self.seed = prefix, validate_seed(seed)
        output_directory = self._config.staging_directory or parse_value("out_dir", out_dir, str)
        self.out_dir = Path(output_directory) if output_directory else None
        source = corpus if isinstance(corpus, Path) else parse_value("corpus", corpus, str)
        if not source:
            raise InputError("parameter corpus is empty; give a directory, a manifest, sample or librispeech")
        apply_style(style or self._config.style)
        self.cached = Cache(user_cache_path("speakerlab") / "results")
        self._shown_names: set[str] = set()
        self._pending_figures = set(self._config.figures)
        with ExitStack() as stack:
            stack.enter_context(workers(parse_value("jobs", jobs, int), parse_value("scheduler", scheduler, str)))
            self.source = load_corpus(source)
            self.corpus, notes = prepare(self.source, self.seed, self.cached(find_duplicates, self.source))
            self._provenance = self.cached(get_provenance, self.source)
            self._exit_stack = stack.pop_all()
        self._is_redacted = not self._config.include_private and not self.source.is_public
        self._pseudonyms = Pseudonyms(self.source if self._is_redacted else self.source.with_recordings([]))
        if self._is_redacted:
            self.source, self.corpus = map(self._pseudonyms.rename_speakers, (self.source, self.corpus))
            key = self._pseudonyms.format_key().encode(errors="backslashreplace")
            self._save_file(f"pseudonyms-{hashlib.sha256(key).hexdigest()[:8]}.csv", key)
        self.development_set, self.evaluation_set = (self.corpus.subset(self.corpus.subsets[i]) for i in (0, -1))
        conditions = sorted({recording.role for recording in self.evaluation_set.tests})
        self.condition = "cross" if "cross" in conditions else conditions[0]
        self._show_summary([self._redact(note, speakers=True) for note in notes if "left out" in note])

    def close(self) -> None:
        """Stop using this lab's workers, and disconnect from its scheduler."""
        self._exit_stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def get_cache_key(self) -> str:
        """Return what a cached call that receives ``lab.enroll`` depends on."""
        return f"Lab(seed={self.seed})"

    def test(self, seconds: float = 0.0) -> Test:
        """Return the test condition that uses the first `seconds` of each recording.

        With 0 it is three seconds where there are ``cross`` tests, and otherwise one second of speech, since
        whole recordings from the enrollment session are too easy to rank systems.
        """
        if duration_s := parse_value("test_seconds", seconds, float, minimum=0):
            return Test(duration_s)
        return Test(3.0) if self.condition == "cross" else Test(1.0, from_speech=True)

    def in_words(self, test: Test) -> str:
        """Return a Markdown description of `test` in the primary condition."""
        return (
            f"tests of {test}" if self.condition == "test" else f"*{escape_markdown(self.condition)}* tests of {test}"
        )

    def enroll(self, system: System, corpus: Corpus, seconds: float | None = None, seed: int | None = None) -> Any:
        """Return ``system.enroll(corpus, seconds, seed)``, cached. The default seed is the lab's."""
        training = corpus.filter_recordings(lambda recording: recording.role in ("enroll", "background"))
        return self.cached(System.enroll, system, training, seconds, self.seed if seed is None else seed)

    def trials(
        self, systems: Mapping[str, System], test: Test, corpus: Corpus | None = None, enrolment_s: float | None = None
    ) -> pd.DataFrame:
        """Return `evaluation.run_trials`, cached, on `corpus` or else on the lab's whole corpus."""
        return self.cached(
            run_trials, dict(systems), corpus or self.corpus, test, enrolment_s, self.seed, enroll=self.enroll
        )

    def select_primary_condition(self, corpus: Corpus | None = None) -> Corpus:
        """Return a corpus with only the primary condition's tests, in the subsets that have any."""
        corpus = corpus or self.corpus
        subsets = {recording.subset for recording in corpus if recording.role == self.condition}
        selected = corpus.filter_recordings(
            lambda r: r.role == "background" or (r.subset in subsets and r.role in ("enroll", self.condition))
        )
        return selected if subsets else corpus

    def restore_names(self, corpus: Corpus) -> Corpus:
        """Return `corpus` with the real speaker names in place of pseudonyms, as a model to be saved needs."""
        return self._pseudonyms.rename_speakers(corpus, restore=True)

    def show_markdown(self, text: str) -> None:
        """Show Markdown. Pass users' text through `escape_markdown` first."""
        self._display_markdown(text)

    def show_finding(self, text: str, *evidence: str) -> None:
        """Show one computed conclusion, in Markdown, which the report also lists on its first page.

        `evidence` names figures or tables that this notebook has shown. The report links to them.
        """
        if unknown := [name for name in evidence if name not in self._shown_names]:
            raise InputError(f"evidence {unknown[0]!r} is not the name of a figure or table that was shown before")
        self._display_markdown(text, finding=[f"{self.prefix}-{name}" for name in evidence])

    def play(self, label: str, sound: Sound) -> None:
        """Show an audio player, under a Markdown `label`. A shareable report omits a private corpus's audio."""
        if self._is_redacted:
            self._display_markdown(f"*{label}* (audio omitted)")
        else:
            self._display_markdown(f"*{label}*", audio_label=True)
            display(Audio(sound.samples, rate=SAMPLE_RATE_HZ), metadata={"speakerlab": {"audio": True}})

    def show_figure(self, name: str, figure: Figure, caption: str = "", show: bool = True) -> None:
        """Save a figure as ``figures/PREFIX-NAME.png`` and ``.pdf``, and show it with a Markdown `caption`."""
        stem = self._register_name(name)
        if (self._config.figures and stem not in self._pending_figures) or not (show or self.out_dir):
            close_figure(figure)
            if self._config.figures:
                display({}, raw=True, metadata={"speakerlab": {"skipped_figure": stem}})
            return
        for text in figure.findobj(Text) if self._is_redacted else []:
            text.set_text(self._redact(text.get_text()))
        files = render_cached_figure(self.cached, figure, *(["png", "pdf"] if self.out_dir else ["png"]))
        for file_format, content in files.items():
            self._save_file(f"figures/{stem}.{file_format}", content)
        if show:
            width, description = round(SCREEN_DPI * figure.get_figwidth()), name.replace("-", " ")
            display(Image(files["png"], width=width, alt=description), metadata={"speakerlab": {"figure": stem}})
            self._display_caption(stem, caption)
        if self._pending_figures == {stem}:
            sys.exit(0)  # papermill takes this as success, and skips the remaining cells
        self._pending_figures.discard(stem)

    def show_table(
        self, name: str, table: pd.DataFrame, percent: Collection[str] = (), show: bool = True, caption: str = ""
    ) -> None:
        """Save a table as ``tables/PREFIX-NAME.csv`` and ``.tex``, and show it with a Markdown `caption`.

        Error rates and the columns in `percent` are fractions in the CSV, and percentages elsewhere.
        """
        stem = self._register_name(name)
        if self._config.figures:
            return
        if not self._config.include_private:
            table = table.map(lambda value: self._redact(str(value)) if isinstance(value, str | Path) else value)
        csv_text = format_csv(table)
        if self.out_dir:
            self._save_file(f"tables/{stem}.csv", csv_text.encode(errors="backslashreplace"))
            self._save_file(f"tables/{stem}.tex", format_latex(table, percent).encode())
        data = {"text/html": format_html(table, percent)} if show else {}
        metadata = {"table": stem, "csv": csv_text, "provenance": self._provenance}  # for `sweep`'s collector
        display(data, raw=True, metadata={"speakerlab": metadata})
        if show:
            self._display_caption(stem, caption)

    def load_stored_table(self, name: str) -> tuple[pd.DataFrame, str]:
        """Return the full-size table ``data/results/NAME.csv``, and a Markdown sentence on its corpus and command."""
        sources = pd.read_csv(RESULTS_DIRECTORY / "sources.csv", index_col="table")
        if name not in sources.index:
            raise InputError(f"there is no stored table {name!r}; choose from {', '.join(sources.index)}")
        corpus, command = sources.loc[name, ["corpus", "command"]]
        label = f"Stored result on {escape_markdown(corpus)}; `{command}` regenerates it."
        return pd.read_csv(RESULTS_DIRECTORY / f"{name}.csv"), label

    def show_stored_table(
        self,
        name: str,
        caption: str = "",
        percent: Collection[str] = (),
        select: Callable[[pd.DataFrame], pd.DataFrame] | None = None,
    ) -> pd.DataFrame:
        """Show `load_stored_table`, or the part that `select` returns, as ``stored-NAME``. Return the whole table."""
        table, label = self.load_stored_table(name)
        self.show_table(f"stored-{name}", select(table) if select else table, percent, caption=f"{caption} {label}")
        return table

    def _show_summary(self, notes: list[str]) -> None:
        enrollment = self.corpus.enrolment
        sizes = f"{len(enrollment)} enrollment recordings and {len(self.corpus.tests)} test recordings"
        summary = f"**{escape_markdown(self.corpus.name)}**: {len(enrollment.speakers)} speakers, {sizes}."
        self._display_markdown("\n\n".join([summary, *(f"Note: {escape_markdown(note)}." for note in notes)]))

    def _register_name(self, name: str) -> str:
        stem = f"{self.prefix}-{name}"
        if re.search(r"[/\\\x00-\x1f]", stem):
            raise InputError(f"figure or table name {stem!r} must be a file name, without a directory")
        self._shown_names.add(name)
        return stem

    def _redact(self, text: str, speakers: bool = False) -> str:
        return text if self._config.include_private else self._pseudonyms.redact(text, speakers)

    def _display_markdown(self, text: str, **metadata: Any) -> None:
        data = {"text/markdown": self._redact(text)}  # not `Markdown(text)`, which would read a file of that name
        display(data, raw=True, metadata={"speakerlab": metadata})

    def _display_caption(self, stem: str, caption: str) -> None:
        if caption:
            self._display_markdown(caption.strip(), caption=stem)

    def _save_file(self, name: str, content: bytes) -> None:
        if self.out_dir:
            write = write_atomically if self._config.staging_directory else write_output
            with write(self.out_dir / name) as temporary_path:
                temporary_path.write_bytes(content)
