//! Gives guests an import of the embedder's own, which runs another guest to do its work.
//!
//! `make example-import` builds the agent in `guests/examples/import` and runs this with it.

#![allow(missing_docs, reason = "the bindings are generated")]

use std::sync::OnceLock;

use cohab::wasmtime::component::{HasData, bindgen};
use cohab::{Gate, Host, View};

bindgen!({
    path: "../../guests/examples/import/grader.wit",
    imports: { default: async },
    wasmtime_crate: cohab::wasmtime,
});

/// The host exists before its sandboxes do, so the import finds its view here.
static VIEW: OnceLock<View> = OnceLock::new();

struct Grader {
    guest: String,
}

impl HasData for Grader {
    type Data<'a> = Grader;
}

impl example::grader::grader::Host for Grader {
    async fn check(&mut self, path: String) -> Result<bool, String> {
        let view = VIEW.get().ok_or("there is no sandbox yet")?;
        // This runs on the caller's turn, so it does not wait for the guest that waits for it.
        let output = view
            .exec("sh", [&path])
            .await
            .map_err(|error| error.to_string())?;
        println!("{} asked for a check of {path}", self.guest);
        Ok(output.stdout == b"42\n")
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let program = std::env::args()
        .nth(1)
        .ok_or("give the path of example_import.wasm")?;
    let host = Host::builder()
        .linker(|linker| {
            Graded::add_to_linker::<_, Grader>(linker, |guest| Grader {
                guest: guest.name().to_owned(),
            })
        })
        .build()?;
    let sandbox = host
        .sandbox()
        .allow("api.example.com")
        .gate(Gate::PerAgent)
        .create()
        .await?;
    let view = VIEW.get_or_init(|| sandbox.view());

    let solver = view.launch(program).name("solver").agent().await?;
    for (attempt, expected) in [("echo $((6 * 9))", "wrong"), ("echo $((6 * 7))", "right")] {
        let verdict = solver.ask(attempt).await?;
        println!("{attempt}: {verdict}");
        assert_eq!(verdict, expected);
    }
    drop(solver);
    Ok(sandbox.close().await?)
}
