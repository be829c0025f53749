//! Random sequences of operations, checked against a small model of the lifecycle.

use cohab::{Agent, Error, Gate, Result, Sandbox, View};
use futures::FutureExt;

use crate::support::*;

/// An agent, beside what the model knows of it.
struct Live {
    agent: Agent,
    count: u64,
}

struct World {
    sandbox: Sandbox,
    views: Vec<View>,
    agents: Vec<Live>,
    is_open: bool,
    has_file: bool,
}

impl World {
    /// Checks that a new borrower was admitted exactly if the sandbox is open.
    fn admitted<T>(&self, result: Result<T>) -> Option<T> {
        assert!(matches!(result, Err(Error::Closed(_))) != self.is_open);
        self.is_open.then(|| result.unwrap())
    }

    fn assert_busy(&self, result: Result<()>) {
        let names: Vec<_> = self.agents.iter().map(|live| live.agent.name()).collect();
        assert!(
            matches!(&result, Err(Error::Busy { users, .. }) if *users == names),
            "{result:?}"
        );
    }

    async fn step(&mut self, rng: &mut fastrand::Rng) {
        let view = rng.choice(&self.views).unwrap().clone();
        let chosen = (!self.agents.is_empty()).then(|| rng.usize(..self.agents.len()));
        match (rng.u8(..20), chosen) {
            (0, _) => self.views.push(view.with_env([("A", "b")])),
            (1..=3, _) => {
                let agent = self.admitted(view.agent("probe").await);
                self.agents
                    .extend(agent.map(|agent| Live { agent, count: 0 }));
            }
            (4, _) => self.has_file |= self.admitted(view.write("/f", "x").await).is_some(),
            (5, _) => {
                if let Some(output) = self.admitted(exec(&view, "read /f").await) {
                    assert_eq!(output.exit_code == 0, self.has_file);
                }
            }
            (6..=8, Some(index)) => {
                let live = &mut self.agents[index];
                live.count += 1;
                let file = if self.has_file {
                    "x"
                } else {
                    "No such file or directory (os error 44)"
                };
                let answer = live
                    .agent
                    .ask("count; process {catch {read /f}}")
                    .await
                    .unwrap();
                assert_eq!(answer, format!("{}\n{file}", live.count));
            }
            // On this runtime's one thread, the agent cannot start on it before it is withdrawn.
            (9, Some(index)) => assert!(
                self.agents[index]
                    .agent
                    .ask("count")
                    .now_or_never()
                    .is_none()
            ),
            (10..=12, Some(index)) => self.agents.remove(index).agent.finish().await,
            (13, Some(index)) => self.agents.remove(index).agent.stop().await,
            (14, Some(index)) => {
                assert!(self.agents.remove(index).agent.ask("trap").await.is_err())
            }
            (15 | 16, _) => match (self.sandbox.reset().await, self.is_open, chosen) {
                (result, true, Some(_)) => self.assert_busy(result),
                (result, _, _) => self.has_file &= self.admitted(result).is_none(),
            },
            (17, Some(_)) => self.assert_busy(self.sandbox.try_close().await),
            (18, Some(_)) if rng.u8(..4) == 0 => {
                assert!(self.sandbox.close().now_or_never().is_none());
                self.is_open = false;
            }
            (19, None) if rng.u8(..4) == 0 => {
                self.sandbox.try_close().await.unwrap();
                self.is_open = false;
            }
            _ => {}
        }
    }
}

#[tokio::test]
async fn the_sandbox_behaves_as_its_model_does() {
    for seed in 0..40 {
        let sandbox = restricted([Gate::PerConnection, Gate::PerAgent][seed % 2]).await;
        let mut world = World {
            views: vec![sandbox.view()],
            agents: Vec::new(),
            is_open: true,
            has_file: false,
            sandbox,
        };
        let mut rng = fastrand::Rng::with_seed(seed as u64);
        for _ in 0..80 {
            soon(world.step(&mut rng)).await;
        }
        world.agents.clear();
        soon(world.sandbox.close()).await.unwrap();
    }
}
