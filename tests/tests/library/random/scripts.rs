//! Writes random scripts for the probe.

use fastrand::Rng;

/// The published agents.
pub const PEERS: [&str; 3] = ["a", "b", "c"];

/// Native programs that run a script. They are this directory's `native/`.
pub const NATIVE: &str = "/native/run.sh";
const NATIVE_ENDLESS: &str = "/native/endless.sh";

/// The variables that a guest must have, in order.
#[derive(Clone)]
pub struct Variables(String);

impl Variables {
    pub fn shared() -> Self {
        Self("SHARED=1".into())
    }

    pub fn with(&self, name: &str) -> Self {
        Self(format!("{},{name}=1", self.0))
    }
}

pub struct Scripts {
    rng: Rng,
    names_used: u32,
    has_image: bool,
}

#[derive(Clone, Copy)]
struct Scope<'a> {
    variables: &'a Variables,
    depth: u8,
    /// A guest that reads a pipe is not checked for deadlock, so nothing behind one asks a peer.
    may_ask: bool,
}

impl Scripts {
    pub fn new(rng: Rng, has_image: bool) -> Self {
        Self {
            rng,
            names_used: 0,
            has_image,
        }
    }

    /// Whether the next process is to be a native one.
    pub fn picks_native(&mut self) -> bool {
        self.has_image && self.rng.bool()
    }

    /// For a published agent.
    pub fn message(&mut self) -> String {
        self.finite(&Variables::shared())
    }

    /// A script that ends by itself, and succeeds.
    pub fn finite(&mut self, variables: &Variables) -> String {
        self.statements(Scope::top(variables))
    }

    /// A script that only a stop from outside ends. It emits `late` if it outlives that.
    pub fn endless(&mut self, variables: &Variables) -> String {
        self.endless_in(Scope::top(variables))
    }

    fn endless_in(&mut self, scope: Scope) -> String {
        let (start, wait) = (self.statements(scope), self.endless_wait(scope.depth));
        format!("{start}; catch {{{wait}}}; emit late 0")
    }

    fn endless_wait(&mut self, depth: u8) -> String {
        let choice = self.rng.u8(..if depth < 4 { 8 } else { 3 });
        let is_native = self.picks_native();
        let mut inner = || format!("catch {{{}}}; emit late 0", self.endless_wait(depth + 1));
        match choice {
            0..3 if is_native => format!("status program:{NATIVE_ENDLESS} {{echo}}"),
            3 | 4 if is_native => format!("status program:{NATIVE_ENDLESS} {{{}}}", inner()),
            0 => "sleep 100000000".into(),
            1 => "spin".into(),
            2 => "block-on-pipe".into(),
            3 => format!("status {{{}}}", inner()),
            4 => format!("process {{{}}}", inner()),
            _ => format!("pipeline {{{}}} {{cat; emit late 0}}", inner()),
        }
    }

    fn statements(&mut self, scope: Scope) -> String {
        let mut script = format!("emit-result variables {{echo {}; envs}}", scope.variables.0);
        for _ in 0..self.rng.u8(..4) {
            script += &format!("; catch {{{}}}", self.statement(scope));
        }
        script
    }

    fn statement(&mut self, scope: Scope) -> String {
        self.names_used += 1;
        let name = format!("N{}", self.names_used);
        let (inherited, fresh) = (scope.variables.with(&name), Variables::shared().with(&name));
        let shared = Variables::shared();
        let (process, agent) = (scope.below(&inherited), scope.below(&fresh));
        let piped = Scope {
            may_ask: false,
            ..scope.below(scope.variables)
        };
        let peer = self.rng.choice(PEERS).unwrap();
        let ms = self.rng.u8(..8);
        let options = match self.picks_native() {
            true => format!("program:{NATIVE} {name}=1"),
            false => format!("{name}=1"),
        };
        match self.rng.u8(..if scope.depth < 3 { 14 } else { 3 }) {
            0 | 1 => format!("write /{name} x"),
            2 => format!("sleep {ms}"),
            3 => format!("status {options} {{{}}}", self.statements(process)),
            4 => format!("status {options} {{{}; trap}}", self.statements(process)),
            5 => format!(
                "status {options} timeout:{ms} {{{}}}",
                self.endless_in(process)
            ),
            6 => format!("spawn {options} {{{}}}", self.endless_in(process)),
            7 => "kill-children; wait-children".into(),
            8 => format!("agent {name}=1 {{{}}}", self.statements(agent)),
            9 => format!("hire {name}=1 {{{}}}", self.statements(agent)),
            10 => format!(
                "pipeline {{{}; flood 20000}} {{{}; stdin}}",
                self.statements(piped),
                self.statements(piped)
            ),
            11 if scope.may_ask => {
                format!("send {peer} {{{}}}", self.statements(scope.below(&shared)))
            }
            _ if scope.may_ask => {
                format!("ask {peer} {{{}}}", self.statements(scope.below(&shared)))
            }
            _ => "drop-replies; drop-children".into(),
        }
    }
}

impl<'a> Scope<'a> {
    fn top(variables: &'a Variables) -> Self {
        Self {
            variables,
            depth: 0,
            may_ask: true,
        }
    }

    fn below<'b>(&self, variables: &'b Variables) -> Scope<'b> {
        Scope {
            variables,
            depth: self.depth + 1,
            may_ask: self.may_ask,
        }
    }
}
