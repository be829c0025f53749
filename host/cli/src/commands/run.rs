//! `cohab run`

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::available_parallelism;

use anyhow::{Context as _, Result, bail, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use cohab::Host;
use cohab_teams::{
    HarborSettings, Keep, Ledger, LoadedTeam, RunOptions, Runner, Task, Team, TeamResult,
};

use crate::console::Console;
use crate::context::Context;
use crate::flags::{LimitFlags, ProxyFlag, variable};
use crate::progress::Progress;
use crate::results_table::table;
use crate::{exit, terminal};

/// The size of the guest pool that a batch's sandboxes share. They seldom all reach their `guests`
/// limit at once.
const SHARED_GUESTS: u64 = 8192;

#[derive(clap::Args, Default)]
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

    /// Have events also hold arguments, messages and conversations with models
    #[arg(long)]
    log_content: bool,

    #[command(flatten)]
    proxy: ProxyFlag,

    /// Run the team once for each task in a file (JSON Lines, a JSON array, CSV or TSV; - is stdin), or in a directory of Harbor tasks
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
    #[arg(long, value_name = "WHICH", requires = "out", value_parser = keep_parser(), help_heading = "Batches")]
    keep: Option<Keep>,

    /// Keep what each rollout's entries changed in --out, as a unified diff
    #[arg(long, requires = "out", help_heading = "Batches")]
    diff: bool,

    /// Run each set-up and each Harbor task's build again, though it is cached
    #[arg(long)]
    rebuild: bool,

    /// Run each task's reference solution in place of the team's entries
    #[arg(long, requires = "tasks", help_heading = "Harbor tasks")]
    oracle: bool,

    /// Give tasks a value for ${KEY}, or let them have the host's
    #[arg(
        long,
        value_name = "KEY[=VALUE]",
        requires = "tasks",
        help_heading = "Harbor tasks"
    )]
    task_env: Vec<String>,

    #[command(flatten)]
    limits: LimitFlags,
}

impl Args {
    /// `cohab run TEAM --events EVENTS --log-content`
    pub fn once(team: PathBuf, events: PathBuf) -> Self {
        Self {
            team,
            events: Some(events),
            log_content: true,
            ..Self::default()
        }
    }
}

fn keep_parser() -> impl TypedValueParser<Value = Keep> {
    let values = [
        PossibleValue::new("none").help("No workspace"),
        PossibleValue::new("failed").help("Those of rollouts that are not `ok`"),
        PossibleValue::new("all").help("Every workspace"),
    ];
    PossibleValuesParser::new(values).try_map(|name| name.parse::<Keep>())
}

pub async fn run(args: Args, context: &Context) -> Result<u8> {
    let mut team = load_team(&args)?;
    for (limit, text) in args.limits.given() {
        team.override_limit(limit, text)?;
    }
    if let Some(proxy) = &args.proxy.url {
        team.override_proxy(proxy);
    }
    if args.log_content {
        ensure!(
            args.events.is_some() || args.out.is_some(),
            "--log-content needs --events or --out"
        );
        team.log_content();
    }
    if args.tasks.is_none() {
        team.check_task(&Task::none())?;
    }
    let ok = match &args.out {
        Some(out) if args.tasks.is_some() || args.repeat.is_some() => {
            run_batch(team, out, &args, context).await?
        }
        _ => run_once(team, &args, context).await?,
    };
    Ok(if ok { 0 } else { exit::AGENT_FAILED })
}

fn load_team(args: &Args) -> Result<Team> {
    if !args.tasks.iter().any(|path| path != "-" && path.is_dir()) {
        ensure!(
            !args.oracle && args.task_env.is_empty(),
            "--oracle and --task-env need --tasks to be a directory of Harbor tasks"
        );
        return Ok(Team::load(&args.team)?);
    }
    let mut settings = HarborSettings::default();
    settings.oracle = args.oracle;
    for flag in &args.task_env {
        settings.variables.extend(variable("--task-env", flag)?);
    }
    Ok(Team::load_for_harbor(&args.team, settings)?)
}

async fn run_once(team: Team, args: &Args, context: &Context) -> Result<bool> {
    let host = context.host(team.most_guests())?;
    let mut options = context.run_options(team.denials(), None);
    (options.diff, options.rebuild) = (args.diff, args.rebuild);
    options.event_logs.extend(args.events.clone());
    let console = Arc::new(Console::new(&team, options.stop.clone()));
    if !args.json {
        options.output = Some(console.clone());
    }
    let result = async {
        let Some(out) = &args.out else {
            let team = options.stop.guard(LoadedTeam::new(&host, team)).await?;
            return Ok(team.run(&Task::none(), &options).await?);
        };
        let runner = options.stop.guard(Runner::new(&host, team, out)).await?;
        run_recorded(&host, &runner, out, args.keep.unwrap_or_default(), &options).await
    };
    let result = result.await;
    console.check()?;
    let result = result?;
    if args.json {
        terminal::print(serde_json::to_string(&result)?)?;
    } else {
        terminal::print(format_args!("\n{}", table(&result)))?;
    }
    Ok(result.ok)
}

/// Runs the team once, and records the run in `out` as a batch of one rollout.
async fn run_recorded(
    host: &Host,
    runner: &Runner,
    out: &Path,
    keep: Keep,
    options: &RunOptions,
) -> Result<TeamResult> {
    let mut ledger = Ledger::open(runner.team(), None, out, 1)?;
    options.stop.guard(ledger.resolve_images(host)).await?;
    if let Some(rollout) = ledger.next_rollout()? {
        ledger.record(&runner.run(&rollout, out, keep, options).await?)?;
        ledger.check_host()?;
    } else {
        let out = out.display();
        terminal::note(format_args!(
            "{out} already holds this run, shown below; give another --out to run it again"
        ));
    }
    let path = ledger.results_path();
    let line = std::fs::read_to_string(&path);
    let line = line.with_context(|| format!("cannot read {}", path.display()))?;
    let line = line
        .trim_start_matches(['\u{feff}', '\r', '\n'])
        .lines()
        .next();
    let damaged = "the recorded result is damaged";
    let result: serde_json::Value =
        serde_json::from_str(line.context(damaged)?).context(damaged)?;
    if let Some(error) = result["error"].as_str() {
        bail!("{error}");
    }
    serde_json::from_value(result).context(damaged)
}

async fn run_batch(team: Team, out: &Path, args: &Args, context: &Context) -> Result<bool> {
    let jobs = args
        .jobs
        .or(available_parallelism().ok())
        .map_or(1, usize::from);
    let (each, at_once) = (team.most_guests(), jobs as u64);
    let shared = SHARED_GUESTS.max(each).max(at_once.saturating_mul(16));
    let host = context.pooled_host(each.saturating_mul(at_once).min(shared))?;
    let loading = async { Ok(Runner::new(&host, team, out).await?) };
    let runner = Arc::new(context.unless_stopped(loading).await?);

    // A large task file takes a while to check, and Ctrl-C should not wait for that.
    let (tasks, repeat) = (args.tasks.clone(), args.repeat.unwrap_or(1));
    let (team_of, dir) = (runner.clone(), out.to_owned());
    let open = move || Ledger::open(team_of.team(), tasks.as_deref(), &dir, repeat);
    let opening = async { Ok(tokio::task::spawn_blocking(open).await??) };
    let mut ledger = context.unless_stopped(opening).await?;
    ledger.warnings().iter().for_each(terminal::note);
    let resolving = async { Ok(ledger.resolve_images(&host).await?) };
    context.unless_stopped(resolving).await?;

    let (recorded, total) = (ledger.summary().recorded, ledger.summary().total);
    if recorded > 0 {
        terminal::note(format_args!(
            "resuming: {recorded} of {total} rollouts are recorded"
        ));
    }
    let mut progress = Progress::new(ledger.summary())?;
    let mut options = context.run_options(runner.team().denials(), Some(progress.bar()));
    (options.diff, options.rebuild) = (args.diff, args.rebuild);
    let keep = args.keep.unwrap_or_default();
    let show = move |summary: &_| progress.update(summary);
    cohab_teams::run_batch(&mut ledger, &runner, jobs, keep, &options, show).await?;

    let summary = ledger.summary();
    if args.json {
        terminal::print(serde_json::to_string(summary)?)?;
    } else {
        let results = terminal::printable(&ledger.results_path().to_string_lossy());
        terminal::print(format_args!("{summary}\nresults     {results}"))?;
    }
    Ok(summary.is_ok())
}
