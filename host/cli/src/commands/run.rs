//! `cohab run`

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::available_parallelism;

use anyhow::{Context as _, Result, bail};

use crate::batch::{self, Keep, Ledger, Runner};
use crate::context::Context;
use crate::flags::LimitFlags;
use crate::session::Session;
use crate::team::{Console, LoadedTeam, Outcome, Task, Team};
use crate::{exit, terminal};

/// A batch's sandboxes seldom reach their `guests` limit all at once, so they share this many.
const SHARED_GUESTS: u64 = 8192;

#[derive(clap::Args)]
pub struct Args {
    /// The team file
    #[arg(value_name = "TEAM.toml")]
    team: PathBuf,

    /// Print the result, or a batch's summary, as JSON and nothing else
    #[arg(long)]
    json: bool,

    /// Write what happens to a file, as JSON Lines; a batch keeps its events in --out
    #[arg(long, value_name = "FILE", conflicts_with_all = ["tasks", "repeat"])]
    events: Option<PathBuf>,

    /// Run the team once for each JSON object in this file, one to a line
    #[arg(long, value_name = "FILE", requires = "out", help_heading = "Batches")]
    tasks: Option<PathBuf>,

    /// Keep results and events here; the same command resumes from them
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath, help_heading = "Batches")]
    out: Option<PathBuf>,

    /// How many rollouts run at once [default: the number of cores]
    #[arg(short, long, value_name = "N", help_heading = "Batches")]
    jobs: Option<NonZeroUsize>,

    /// How many times to run each task [default: 1]
    #[arg(long, value_name = "K", requires = "out", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Batches")]
    repeat: Option<u32>,

    /// Which rollouts' workspaces to keep in --out [default: none]
    #[arg(long, value_name = "WHICH", requires = "out", help_heading = "Batches")]
    keep: Option<Keep>,

    #[command(flatten)]
    limits: LimitFlags,
}

pub async fn run(args: Args, context: &Context) -> Result<u8> {
    let mut team = Team::load(&args.team)?;
    for (limit, text) in args.limits.given() {
        team.override_limit(limit, text)?;
    }
    if args.tasks.is_none() {
        team.check_task(&Task::none())?;
    }
    let ok = match &args.out {
        Some(out) if args.tasks.is_some() || args.repeat.is_some() => {
            run_batch(team, out, &args, context).await?
        }
        Some(out) => show(&run_recorded(team, out, &args, context).await?, &args)?,
        None => show(&run_once(team, &args, context).await?, &args)?,
    };
    Ok(if ok { 0 } else { exit::AGENT_FAILED })
}

async fn run_once(team: Team, args: &Args, context: &Context) -> Result<Outcome> {
    let host = context.host(team.most_guests())?;
    let console = (!args.json).then(|| Console::new(&team));
    let team = context.unless_stopped(LoadedTeam::new(&host, team)).await?;
    let task = Task::none();
    let sandbox = context.unless_stopped(team.sandbox(&task)).await?;
    let logs = args.events.as_slice();
    let session = Session::new(sandbox, logs, team.denials(), &context.stop).await?;
    session
        .supervise(team.run(&session, &task, console.as_ref()))
        .await
}

/// One run, shown like any other, that is also a batch of one rollout.
async fn run_recorded(team: Team, out: &Path, args: &Args, context: &Context) -> Result<Outcome> {
    let host = context.host(team.most_guests())?;
    let console = (!args.json).then(|| Console::new(&team));
    let runner = Runner::for_command(&host, team, out, context).await?;
    let mut ledger = Ledger::open(runner.team(), None, out, 1)?;
    let result = match ledger.next_rollout()? {
        Some(rollout) => {
            let (keep, events) = (args.keep.unwrap_or_default(), args.events.as_deref());
            let result = runner
                .run_shown(&rollout, out, keep, events, console.as_ref())
                .await?;
            ledger.record(&result)?;
            result
        }
        None => {
            let out = out.display();
            terminal::note(format_args!(
                "{out} already holds this run, shown below; give another --out to run it again"
            ));
            ledger.first_result()?
        }
    };
    let result: serde_json::Value = serde_json::from_str(&result)?;
    if let Some(error) = result["error"].as_str() {
        bail!("{error}");
    }
    serde_json::from_value(result).context("the recorded result is damaged")
}

async fn run_batch(team: Team, out: &Path, args: &Args, context: &Context) -> Result<bool> {
    let jobs = args
        .jobs
        .or(available_parallelism().ok())
        .map_or(1, usize::from);
    let (each, at_once) = (team.most_guests(), jobs as u64);
    let shared = SHARED_GUESTS.max(each).max(at_once.saturating_mul(16));
    let host = context.pooled_host(each.saturating_mul(at_once).min(shared))?;
    let runner = Arc::new(Runner::for_command(&host, team, out, context).await?);

    // A large task file takes a while to check, and Ctrl-C should not wait for that.
    let (tasks, repeat) = (args.tasks.clone(), args.repeat.unwrap_or(1));
    let (team_of, dir) = (runner.clone(), out.to_owned());
    let open = move || Ledger::open(team_of.team(), tasks.as_deref(), &dir, repeat);
    let opening = async { tokio::task::spawn_blocking(open).await? };
    let mut ledger = context.unless_stopped(opening).await?;

    batch::drive(&mut ledger, &runner, jobs, args.keep.unwrap_or_default()).await?;
    let summary = ledger.summary();
    if args.json {
        terminal::print(serde_json::to_string(summary)?)?;
    } else {
        let results = terminal::printable(&ledger.results_path().to_string_lossy());
        terminal::print(format_args!("{summary}\nresults     {results}"))?;
    }
    Ok(summary.failures() == 0)
}

fn show(outcome: &Outcome, args: &Args) -> Result<bool> {
    if args.json {
        terminal::print(serde_json::to_string(outcome)?)?;
    } else {
        terminal::print(format_args!("\n{}", outcome.table()))?;
    }
    Ok(outcome.ok)
}
