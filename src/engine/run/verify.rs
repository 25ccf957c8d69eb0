//! Running the trunk's checks on a lane's commit, in a checkout that the agent never touched.

use std::{collections::BTreeSet, time::Instant};

use anyhow::{Result, anyhow};
use gix::ObjectId;

use super::{
    Halt, Run, Watcher,
    desk::{Desk, Trust},
    discover::{clear_report, printed, read_report},
    evidence::Trial,
    execute::Work,
    fuses::millis_since,
    inspect::{Inspection, inspect},
    lanes::SetupFailed,
    marker,
};
use crate::{
    engine::{
        evolve::read_folder,
        ledger::state_of,
        project::{Loop, Project},
    },
    error::problem,
    exec::Ending,
    model::{
        check::{Check, CheckRecord},
        entry::{Entry, Kind, Lane, Status, Verdict},
        finding,
        history::Voice,
        ids::CommitId,
        log::{Outcome, Role},
        paths,
        source::Reading,
        text,
    },
    policy::{
        evolve::compare::Comparison,
        fence::Patterns,
        verdict::{self, Results},
    },
};

/// Keeps the files of a later check from replacing those of the first.
fn file_prefix(number: usize) -> String {
    if number == 0 { String::new() } else { format!("check{}-", number + 1) }
}

impl Run<'_> {
    /// With no inspection the lane has no change, and the question is only whether the problem
    /// remains.
    pub(super) fn run_checks(
        &mut self,
        work: &mut Work,
        inspection: Option<&Inspection>,
    ) -> Result<bool> {
        let lane = work.entry.lane.ok_or_else(|| anyhow!("the entry has no lane"))?;
        let (base, tip) = (lane.base.0, lane.tip.unwrap_or(lane.base).0);
        let keys: Vec<_> =
            [work.entry.key.clone()].into_iter().chain(work.entry.joined.clone()).collect();
        work.dossier.begin(CommitId(tip));
        work.dossier.key.clone_from(&work.entry.key);
        for (number, check) in self.contract.checks.iter().enumerate() {
            self.enter(format!("verify `{}`", text::one_line(&check.run, 60)));
            let started = Instant::now();
            let (results, desk) = self.try_check(check, tip, &work.entry)?;
            let millis = millis_since(started);
            work.dossier.gather(&desk, &file_prefix(number));
            let mut reading =
                results.judge_alone(&keys).map(|()| "it exited with status 0".to_owned());
            let mut without_fix = None;
            if let Some(inspection) = inspection.filter(|_| reading.is_ok()) {
                if check.reading.is_some() {
                    let before = self.try_without_fix(number, base, work)?;
                    reading = results.judge_against(&before, &keys, &inspection.tests);
                    work.flags.extend(results.no_longer_run(&before).filter(|_| reading.is_ok()));
                }
                if reading.is_ok() && !check.proof.is_empty() {
                    let with_tests = self.base_with(&check.proof, base, tip)?;
                    let red = self.try_without_fix(number, with_tests, work)?;
                    reading = red
                        .proves(&results)
                        .and(reading)
                        .map(|note| format!("{note}; it fails without the fix"));
                    without_fix = Some(red.output);
                }
            }
            let passed = reading.is_ok();
            let note = text::one_line(&reading.unwrap_or_else(|why| why), 400);
            let record = CheckRecord {
                run: text::one_line(&check.run, 200),
                passed,
                note,
                exit: results.exit,
                millis,
            };
            work.dossier.trials.push(Trial { record, output: results.output, without_fix });
            if !passed {
                work.dossier.verdict = Verdict::Failed;
                return Ok(false);
            }
        }
        if !self.contract.checks.is_empty() && self.contract.verifier.is_none() {
            work.dossier.verdict = Verdict::Passed;
        }
        Ok(true)
    }

    /// Runs a check on a commit that lacks the fix, once for each tree.
    fn try_without_fix(
        &mut self,
        number: usize,
        commit: ObjectId,
        work: &mut Work,
    ) -> Result<Results> {
        let trial = (number, self.project.repo.tree_of(commit)?);
        if !work.dossier.before.contains_key(&trial) {
            let (results, desk) =
                self.try_check(&self.contract.checks[number], commit, &work.entry)?;
            work.dossier.gather(&desk, &format!("before-{}", file_prefix(number)));
            work.dossier.before.insert(trial, results);
        }
        Ok(work.dossier.before[&trial].clone())
    }

    /// A commit of the base with only those of the lane's files that `patterns` match.
    fn base_with(&self, patterns: &[String], base: ObjectId, tip: ObjectId) -> Result<ObjectId> {
        let (repo, patterns) = (&self.project.repo, Patterns::new(patterns));
        let deltas = repo
            .code_deltas(repo.tree_of(base)?, repo.tree_of(tip)?)?
            .into_iter()
            .filter(|delta| patterns.matches(&delta.path));
        let tree =
            repo.edit_tree(repo.tree_of(base)?, deltas.map(|delta| (delta.path, delta.new)))?;
        repo.write_commit(tree, Some(base), Voice::Loops, "The base with the lane's tests\n")
    }

    fn try_check(
        &mut self,
        check: &Check,
        commit: ObjectId,
        entry: &Entry,
    ) -> Result<(Results, Desk)> {
        let bench = match self.bench(Role::Verify, commit) {
            Ok(bench) => bench,
            // A lane can break its own setup, and the executor should hear of it.
            Err(error) if error.is::<SetupFailed>() => {
                let desk = self.desk(Role::Verify, Trust::Sandboxed, &self.dir, None)?;
                return Ok((
                    Results { exit: Some(127), output: error.to_string(), ..Results::default() },
                    desk,
                ));
            }
            Err(error) => return Err(error),
        };
        let desk = self.desk(Role::Verify, Trust::Sandboxed, &bench.dir, Some(entry))?;
        clear_report(&bench.dir, check.reading.as_ref())?;
        let ran = self.shell(&check.run, &desk, &bench)?;
        self.clear_desk(&desk, Some(entry));
        let exit = if let Ending::Exited(code) = ran.ending { Some(code) } else { None };
        let mut results =
            Results { exit, output: self.scrub(&printed(&ran)), ..Results::default() };
        match &check.reading {
            None => {}
            Some(Reading::Match(pattern)) => {
                let findings =
                    finding::matches(pattern, &results.output).map_err(|cause| anyhow!(cause))?;
                results.failing = Some(verdict::keys(findings.iter().map(|finding| &finding.key)));
            }
            Some(Reading::Junit(path)) => match read_report(&bench.dir, path) {
                Ok(report) => {
                    let scrubbed = |keys: Vec<String>| {
                        verdict::keys(&keys.iter().map(|key| self.scrub(key)).collect::<Vec<_>>())
                    };
                    results.failing = Some(scrubbed(
                        report.failed.into_iter().map(|finding| finding.key).collect(),
                    ));
                    results.passing = Some(scrubbed(report.passed));
                }
                Err(cause) => {
                    results = Results {
                        exit,
                        lacks_report: exit == Some(0),
                        output: format!("{}\nerror: {cause}", results.output),
                        failing: Some(BTreeSet::new()),
                        ..Results::default()
                    }
                }
            },
        }
        Ok((results, desk))
    }
}

/// Fails if the proposed contract is not valid.
fn compare_proposal(
    project: &Project,
    this: &Loop,
    base: ObjectId,
    tip: ObjectId,
) -> Result<Comparison> {
    let repo = &project.repo;
    let read = |tree| read_folder(repo, &project.trunk.config, this.name(), tree);
    let folder_at = |commit| {
        let folder = repo.item(repo.tree_of(commit)?, &paths::folder(this.name()))?;
        read(folder.map_or(repo.empty_tree(), |item| item.id))
    };
    let old = folder_at(base).or_else(|_| read(this.folder))?;
    Ok(Comparison::of(&old, &folder_at(tip)?, repo.clock.now()))
}

/// Runs the fence and the checks on the lane as it is now, and records the verdict. Returns the
/// entry.
pub fn verify_entry(project: &Project, name: &str, watcher: &dyn Watcher) -> Result<Entry> {
    let (repo, view) = (&project.repo, project.journal.view()?);
    let entry = Project::find_entry(&view, name)?;
    let (id, mut this) = (entry.id(), project.named(&entry.owner)?);
    if entry.kind == Kind::Proposal {
        this.contract = this.contract.for_proposal();
    }
    let tip = project.lane_tip(&entry)?.ok_or_else(|| {
        problem(format!("{id} has no lane here"), "fetch its branch, or run the loop to open one")
    })?;
    let base = repo
        .merge_base(tip, project.trunk.tip)
        .filter(|base| *base != tip)
        .or(entry.lane.map(|lane| lane.base.0).filter(|base| repo.has(*base)));
    let base = base.ok_or_else(|| {
        problem(
            "this clone lacks the history that the lane shares with the trunk",
            "run `git fetch --unshallow`",
        )
    })?;
    let lock = marker::lock(project, this.name())?.ok_or_else(|| {
        problem(format!("{} is running", this.name()), "try again when it has ended")
    })?;
    let mut run = Run::new(project, &this, &lock, state_of(&view, &this.contract)?, watcher)?;
    let inspection =
        inspect(repo, &this.contract, &run.secrets, repo.tree_of(base)?, repo.tree_of(tip)?)?;
    if inspection.changes.is_empty() {
        return Err(problem(
            format!("the lane of {id} has no committed change to verify"),
            "commit your work in it first",
        ));
    }
    run.check_sandbox()?;
    let mut work = Work::on(&entry);
    work.entry.lane = Some(Lane { base: CommitId(base), tip: Some(CommitId(tip)) });
    let objections: Vec<_> =
        inspection.secret.iter().chain(&inspection.judgement.breaches).cloned().collect();
    let mut loosens = Vec::new();
    let checked = if objections.is_empty() && entry.kind == Kind::Proposal {
        let compared = compare_proposal(project, &this, base, tip);
        let flaw = compared.as_ref().err().map(ToString::to_string);
        loosens.extend(compared.iter().flat_map(Comparison::loosenings));
        work.dossier.begin(CommitId(tip));
        work.dossier.judged(
            "loops check",
            flaw.is_none(),
            flaw.as_deref().unwrap_or("the contract is valid"),
            0,
        );
        Ok(false)
    } else if objections.is_empty() {
        run.run_checks(&mut work, Some(&inspection))
    } else {
        Ok(work.dossier.refuse(CommitId(tip), &objections))
    };
    let recorded = checked.and_then(|has_passed| {
        let is_unseen = has_passed
            && !work.dossier.keep_verifier_s_word(&entry, &this)
            && this.contract.verifier.is_some();
        work.flags = entry
            .flags
            .iter()
            .filter(|flag| flag.contains(" says: "))
            .cloned()
            .chain(loosens.iter().map(|difference| text::one_line(&run.scrub(difference), 300)))
            .chain(std::mem::take(&mut work.flags))
            .chain(inspection.judgement.flags)
            .chain(is_unseen.then(|| "the verifier has not judged this commit".to_owned()))
            .collect();
        run.update(|run, txn, mut ledger, _| {
            ledger.fetch(txn, [id.clone()])?;
            let books = &mut ledger.books;
            let entry = books
                .entries
                .get_mut(&id)
                .ok_or_else(|| Halt(Outcome::Failed, format!("{id} is gone")))?;
            // Passing checks on the commit that a person sent back do not answer them.
            let is_sent_back = this.contract.executor.is_some()
                && entry.status == Status::Open
                && entry.attempts == 0
                && entry.evidence.as_ref().is_some_and(|evidence| evidence.commit.0 == tip);
            entry.lane = work.entry.lane;
            run.file_evidence(txn, entry, &work)?;
            let subject =
                format!("{} at {}: {}", entry.verdict, CommitId(tip).short(), entry.label());
            if entry.verdict == Verdict::Passed
                && matches!(entry.status, Status::Open | Status::Blocked)
                && !is_sent_back
            {
                entry.attempts = 0;
                books.turn(&id, Status::Review, "`loops verify` passed");
            }
            books.notes.extend(work.dossier.lines());
            let entry = books.entries[&id].clone();
            run.commit(txn, &mut ledger, &subject, None).map(|()| entry)
        })
    });
    run.tidy();
    recorded
}
