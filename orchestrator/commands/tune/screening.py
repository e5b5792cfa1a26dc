"""Rules out what this computer can, before the device is touched: by size, and by a clear loss of quality."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from orchestrator import export, parse, platforms, runners
from orchestrator.base import metrics
from orchestrator.base.errors import PocketbenchError
from orchestrator.base.progress import Progress
from orchestrator.commands.tune.contest import Contest, DroppedError, clearly_breaks, single
from orchestrator.export import llm_needs, recipes, sources
from orchestrator.export.model import Model, Planned
from orchestrator.measure import planning
from orchestrator.measure.cases import Case
from orchestrator.measure.executor import Context, out_of_time
from orchestrator.measure.planning import Plan
from orchestrator.measure.references import References
from orchestrator.options import OUR_RUNNERS, ExportOptions, Options, QualityOptions, only
from orchestrator.options.limits import Limit
from orchestrator.platforms.selection import Finder
from orchestrator.results import quality
from orchestrator.results.record import CaseRecord
from orchestrator.results.statistics import Estimate
from orchestrator.results.tuning import Figure

SIZE, MEMORY = metrics.MODEL_SIZE.name, metrics.PEAK_MEMORY.name
FAR_OVER = {SIZE: 1.25, MEMORY: 2.0}
"""How many times its limit an estimate must be. Much of a mapped file, as an embedding, may never be read."""
HOST_TOKENS = 1024
"""Four passages: the fewest whose interval is narrow enough to rule anything out."""
HOST_MARGIN = 1.5
"""The host must show this many times the loss that a limit allows, since its kernels are not the phone's."""
LEAST_LOSS = 0.001
"""A smaller loss may be nothing but the host's own rounding."""
EXPORTING_SHARE = 0.5
"""Of the time to the deadline. After it, only what is exported already is measured."""


def before_exports(contests: Sequence[Contest], exports: Mapping[Case, Planned]) -> None:
    for contest in contests:
        for case in contest.group.pending:
            if not (model := exports.get(case)):
                continue
            if model.action in ("ready", "cached") and model.size_bytes:
                _by_size(contest, case, model.size_bytes)
            elif (
                model.action == "export" and case not in contest.listed and (needs := needs_of(case.options))
            ):
                _by_estimate(contest, case, needs)


def needs_of(options: ExportOptions) -> llm_needs.Needs | None:
    recipe = recipes.resolve(sources.parse(options.model), options)
    return recipe.source.needs(recipe)


def _by_size(contest: Contest, case: Case, size_bytes: int) -> None:
    if error := contest.over_limit({SIZE: single(parse.mb(size_bytes))}):
        case.record.values[SIZE] = parse.mb(size_bytes)
        case.end(error)


def _by_estimate(contest: Contest, case: Case, needs: llm_needs.Needs) -> None:
    guess = {SIZE: parse.mb(needs.file), MEMORY: parse.mb(needs.device_memory)}
    upper = (limit for limit in contest.limits if limit.sign == "<=" and limit.metric in guess)
    far = {
        limit.metric: single(guess[limit.metric])
        for limit in upper
        if guess[limit.metric] > FAR_OVER[limit.metric] * limit.bound
    }
    if error := contest.over_limit(far, " by estimate"):
        contest.guesses[case] = {name: Figure(value, source="estimate") for name, value in guess.items()}
        case.end(DroppedError(error.id, error.message, "To export it anyway, list it in --quant."))


class Preparation:
    """Exports the candidates, and screens them."""

    def __init__(self, planned: Plan, contests: Sequence[Contest], context: Context) -> None:
        self._planned, self._contests, self._context = planned, contests, context
        now = context.clock.now()
        self._last_start = now + EXPORTING_SHARE * (context.deadline - now)
        self._new = {
            only(ExportOptions, c.options) for c, m in planned.exports.items() if m.action == "export"
        }
        self._models: dict[ExportOptions, Model | PocketbenchError] = {}
        self._references = References(context.progress)
        self._on_host: dict[Options, dict[str, Estimate]] = {}

    def run(self) -> None:
        entered = [(contest, case) for contest in self._contests for case in contest.group.cases]
        for _, case in entered:
            if case.record.state == "measured":  # On resuming, a choice is among all its candidates again.
                case.record.state = "pending"
        self._planned.exporter = self._obtain
        entered = [(contest, case) for contest, case in entered if case.pending]
        self._export()
        if [case for contest, case in entered if self._revived(contest, case)]:
            self._export()
        for contest, case in entered:
            model = self._models.get(only(ExportOptions, case.options))
            if case.pending and isinstance(model, Model):
                size_bytes = sum(path.stat().st_size for path in model.files)
                _by_size(contest, case, size_bytes)
                if case.pending and self._loses_too_much(contest, case, model):
                    case.record.values[SIZE] = parse.mb(size_bytes)

    def _export(self) -> None:
        planning.export_models(
            self._planned, self._context.progress, lambda: not self._context.past_deadline()
        )

    def _obtain(self, options: Options, progress: Progress) -> Model:
        key = only(ExportOptions, options)
        if isinstance(model := self._models.get(key), Model):
            return model
        try:
            if key in self._new and self._is_late():
                raise out_of_time()
            model = self._models[key] = export.obtain(options, progress)
        except PocketbenchError as error:
            self._models[key] = error
            raise
        return model

    def _is_late(self) -> bool:
        at_hand = any(isinstance(model, Model) for model in list(self._models.values()))
        return at_hand and self._context.clock.now() > self._last_start

    def _revived(self, contest: Contest, case: Case) -> bool:
        """Bring back a case that failed only for a quality that nobody asked for."""
        error = case.error
        if not error or error is self._models.get(only(ExportOptions, case.options)):
            return False
        if not contest.do_without_quality(case, error):
            return False
        case.record.problems = [each for each in case.record.problems if each.message != error.message]
        case.record.state, case.error, case.make_runner = "pending", None, None
        return True

    def _loses_too_much(self, contest: Contest, case: Case, model: Model) -> bool:
        """Score a phone's candidate on the host, which is quicker, and end it if that leaves no doubt."""
        if not screens_on_host(contest, case) or case.record.quality or self._is_late():
            return False
        figures = self._score_on_host(case.options, model)
        far = {
            limit.metric: figures[limit.metric]
            for limit in contest.limits
            if limit.metric in figures and far_over(figures[limit.metric], limit)
        }
        if error := contest.over_limit(far, " on this computer"):
            contest.guesses[case] = {n: Figure(e.value, e.low, e.high, "host") for n, e in figures.items()}
            case.end(error)
        return error is not None

    def _score_on_host(self, options: Options, model: Model) -> dict[str, Estimate]:
        """Empty if the host cannot tell. The phone then decides."""
        own = Options(**vars(only(ExportOptions, options)), **vars(only(QualityOptions, options)))
        own = replace(own, quality=True)
        if model.program.llm:
            own = replace(own, quality_tokens=min(HOST_TOKENS, own.quality_tokens or HOST_TOKENS))
        if own not in self._on_host:
            progress, (host,) = self._context.progress, Finder().choose(platforms.HOST)
            self._on_host[own] = {}
            try:
                with host.session(own):
                    runner = runners.kind(own.runner)(own, host, self._references.given_to(own, model))
                    runner.prepare(progress)
                    findings = runner.score(progress)
            except PocketbenchError as error:
                progress.detail(f"{model.name} was not screened on this computer. {error}")
            else:
                scored = CaseRecord(key="", model=model.name, quality=findings.quality if findings else None)
                self._on_host[own] = quality.estimates(scored)
        return self._on_host[own]


def screens_on_host(contest: Contest, case: Case) -> bool:
    on_phone = contest.group.devices[0].info.platform != platforms.HOST
    limited = any(limit.metric in metrics.QUALITY for limit in contest.limits)
    return on_phone and limited and case.options.runner in OUR_RUNNERS and case.record.backend == "xnnpack"


def far_over(figure: Estimate, limit: Limit) -> bool:
    perfect = 0 if limit.metric == metrics.KL_DIVERGENCE.name else 1
    return clearly_breaks(figure, limit) and (
        abs(figure.value - perfect) > max(HOST_MARGIN * abs(limit.bound - perfect), LEAST_LOSS)
    )
