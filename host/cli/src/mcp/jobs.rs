//! Background jobs: commands that keep running after their tool call returns.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cohab::Process;
use cohab_toolbox::{DEFAULT_OUTPUT_LIMIT, Excerpt, ToolResult, argument, schema, with_note};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::SetOnce;

use super::faults::Faults;
use super::shell::{at_most, follow};

/// A job's output is kept until it is read, so limiting jobs bounds the server's memory.
const MOST_JOBS: usize = 64;

fn job_argument() -> Value {
    argument("integer", "The number that `bash` gave")
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadJob {
    job: u64,
    wait: Option<f64>,
}

impl ReadJob {
    pub const DESCRIPTION: &str = "Returns what a background job has written since it was last \
        read, and whether it is still running. A job that has ended is then forgotten.";

    pub fn schema() -> Value {
        let wait = argument(
            "number",
            "Seconds to wait for its end first; none by default",
        );
        schema(json!({"job": job_argument(), "wait": wait}), &["job"])
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StopJob {
    job: u64,
}

impl StopJob {
    pub const DESCRIPTION: &str =
        "Stops a background job with all that it started, and returns the rest of its output.";

    pub fn schema() -> Value {
        schema(json!({"job": job_argument()}), &["job"])
    }
}

struct Job {
    process: Process,
    unread: Mutex<Excerpt>,
    end: SetOnce<Result<u8, String>>,
}

#[derive(Default)]
pub struct Jobs(Mutex<Table>);

#[derive(Default)]
struct Table {
    jobs: BTreeMap<u64, Arc<Job>>,
    started: u64,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Jobs {
    /// Keeps the process that `start` gives. It ends with the sandbox at the latest.
    pub async fn start(
        &self,
        start: impl Future<Output = Result<Process, String>>,
        faults: Faults,
    ) -> ToolResult {
        if lock(&self.0).jobs.len() >= MOST_JOBS {
            return Err(format!(
                "there are {MOST_JOBS} jobs already; stop one, or read one that has ended"
            ));
        }
        let job = Arc::new(Job {
            process: start.await?,
            unread: Mutex::new(Excerpt::new(DEFAULT_OUTPUT_LIMIT)),
            end: SetOnce::new(),
        });
        let mut table = lock(&self.0);
        table.started += 1;
        let number = table.started;
        table.jobs.insert(number, job.clone());
        tokio::spawn(async move {
            // Hold back an incomplete UTF-8 character, so that a read never splits one.
            let mut held = Vec::new();
            let keep = |bytes: &[u8]| {
                held.extend_from_slice(bytes);
                let cut = held.utf8_chunks().last().map_or(0, |it| it.invalid().len());
                lock(&job.unread).push(held.drain(..held.len() - cut).as_slice());
            };
            let end = follow(&job.process, &faults, keep).await;
            lock(&job.unread).push(&held);
            job.end.set(end).ok();
        });
        Ok(format!("started job {number}"))
    }

    pub async fn read(&self, call: ReadJob, longest: Duration) -> ToolResult {
        let job = self.find(call.job)?;
        if call.wait.is_some_and(|seconds| seconds != 0.0) {
            let wait = at_most("wait", call.wait, longest)?;
            let _still_running = tokio::time::timeout(wait, job.end.wait()).await;
        }
        // Check for the end before taking the output, so that the last output is not missed.
        let end = job.end.get();
        let state = match end {
            None => "still running".into(),
            Some(Ok(code)) => format!("exit code {code}"),
            Some(Err(reason)) => reason.clone(),
        };
        let text = self.report(call.job, &job, &state, end.is_some());
        match end {
            None | Some(Ok(0)) => Ok(text),
            Some(_) => Err(text),
        }
    }

    pub async fn stop(&self, call: StopJob) -> ToolResult {
        let job = self.find(call.job)?;
        let earlier = job.end.get().cloned();
        job.process.kill();
        job.end.wait().await;
        let state = match earlier {
            None => "stopped".into(),
            Some(end) => end.map_or_else(|reason| reason, |code| format!("exit code {code}")),
        };
        Ok(self.report(call.job, &job, &state, true))
    }

    fn report(&self, number: u64, job: &Job, state: &str, has_ended: bool) -> String {
        if has_ended {
            lock(&self.0).jobs.remove(&number);
        }
        let fresh = Excerpt::new(DEFAULT_OUTPUT_LIMIT);
        let output = std::mem::replace(&mut *lock(&job.unread), fresh).finish();
        with_note(output, state)
    }

    fn find(&self, number: u64) -> Result<Arc<Job>, String> {
        let jobs = &lock(&self.0).jobs;
        let unknown = || format!("there is no job {number}; the jobs are {:?}", jobs.keys());
        jobs.get(&number).cloned().ok_or_else(unknown)
    }
}
