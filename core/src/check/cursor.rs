//! Walks a stream's [`Step`]s backwards, and matches each with the call in the [`Script`] that made
//! it.

use super::script::{CallKind, Literal, MethodCall, Script};
use super::step::{Step, option};
use crate::rules::{Fact, Hints};

const OPTIONS: usize = option::NAME as usize + 1;

/// A step, and the calls of the script that lead up to it.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub step: &'static Step,
    /// The run that `calls` belong to. `None` once the steps come from outside the job's body, as
    /// from a helper function.
    run: Option<usize>,
    calls: &'static [MethodCall],
    /// The site to blame for steps from outside the job's body: where their stream entered it.
    site: usize,
}

/// What the job's source code shows of one step.
pub(super) struct StepSyntax {
    /// The call that made the step, if that is in the job's body.
    pub call: Option<CallKind>,
    pub scoped: bool,
    pub site: usize,
    /// The value and the site of the last call that set each option, indexed by [`option`].
    options: [Option<(Literal, usize)>; OPTIONS],
}

impl Cursor {
    /// A cursor at `step`, which is the result of `run` if the job's body shows one.
    pub const fn new(
        script: &Script,
        step: &'static Step,
        run: Option<usize>,
        site: usize,
    ) -> Self {
        let calls = match run {
            Some(run) => script.runs[run].calls,
            None => &[],
        };
        Self { step, run, calls, site }
    }

    /// Takes the call that made the current step, and the options that were set after it.
    pub const fn take(&mut self, script: &Script) -> StepSyntax {
        let mut syntax =
            StepSyntax { call: None, scoped: false, site: self.site, options: [None; OPTIONS] };
        while let Some(index) = self.run {
            let run = &script.runs[index];
            let [earlier @ .., call] = self.calls else {
                *self = Self::new(script, self.step, run.root, run.root_site);
                syntax.site = self.site;
                continue;
            };
            self.calls = earlier;
            match (call.kind, self.step) {
                (CallKind::Neutral, _) => {}
                (CallKind::Set(option, value), _) => {
                    if syntax.options[option as usize].is_none() {
                        syntax.options[option as usize] = Some((value, call.site));
                    }
                }
                (CallKind::Node, Step::Node(..))
                | (CallKind::Partition, Step::Partition(..))
                | (CallKind::Union(_), Step::Union(..))
                | (CallKind::Connect(_), Step::Connect(..))
                | (CallKind::Fork, Step::Fork(_)) => {
                    return StepSyntax {
                        call: Some(call.kind),
                        scoped: run.scoped,
                        site: call.site,
                        ..syntax
                    };
                }
                // The call does not fit the step, so it is another trait's method with the same
                // name. The script says nothing reliable about earlier steps.
                _ => {
                    (self.run, self.site) = (None, call.site);
                    return StepSyntax { site: call.site, options: [None; OPTIONS], ..syntax };
                }
            }
        }
        syntax
    }
}

impl StepSyntax {
    /// Fills in `hints`: the type shows only that an option is set, and the script has its literal.
    pub const fn fill(&self, mut hints: Hints<'static>) -> Hints<'static> {
        if let Literal::Str(name) = self.literal(option::NAME) {
            hints.name = name;
        }
        if let (Fact::Unknown, Literal::Strategy(chain)) =
            (hints.chain, self.literal(option::CHAIN))
        {
            hints.chain = Fact::Is(chain);
        }
        hints.uid = self.text(option::UID, hints.uid);
        hints.uid_hash = self.text(option::UID_HASH, hints.uid_hash);
        hints.slot_sharing_group = self.text(option::GROUP, hints.slot_sharing_group);
        hints.parallelism = self.number(option::PARALLELISM, hints.parallelism);
        hints.max_parallelism = self.number(option::MAX_PARALLELISM, hints.max_parallelism);
        hints
    }

    /// A cursor at `step`, which describes the argument of this `union` or `connect`.
    pub const fn argument(&self, script: &Script, step: &'static Step) -> Cursor {
        let run = match self.call {
            Some(CallKind::Union(run) | CallKind::Connect(run)) => run,
            _ => None,
        };
        Cursor::new(script, step, run, self.site)
    }

    /// The call that set `option`, if the job's own code did.
    pub const fn site_of(&self, option: u8) -> Option<usize> {
        match self.options[option as usize] {
            Some((_, site)) => Some(site),
            None => None,
        }
    }

    const fn literal(&self, option: u8) -> Literal {
        match self.options[option as usize] {
            Some((literal, _)) => literal,
            None => Literal::Computed,
        }
    }

    const fn text(&self, option: u8, known: Fact<&'static str>) -> Fact<&'static str> {
        match (known, self.literal(option)) {
            (Fact::Unknown, Literal::Str(text)) => Fact::Is(text),
            _ => known,
        }
    }

    const fn number(&self, option: u8, known: Fact<usize>) -> Fact<usize> {
        match (known, self.literal(option)) {
            (Fact::Unknown, Literal::Number(number)) => Fact::Is(number),
            _ => known,
        }
    }
}
