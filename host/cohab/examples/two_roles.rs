//! Two commands at once over the same files, each with its own environment.

#[tokio::main]
async fn main() -> cohab::Result<()> {
    let sandbox = cohab::Host::new()?.sandbox().create().await?;
    let solver = sandbox.view().with_env([("ROLE", "solver")]);
    let critic = sandbox.view().with_env([("ROLE", "critic")]);
    let sign = ["-c", "echo $ROLE was here > $ROLE.txt"];
    tokio::try_join!(solver.exec("sh", sign), critic.exec("sh", sign))?;
    let output = sandbox.view().exec("sh", ["-c", "cat *.txt"]).await?;
    print!("{}", String::from_utf8_lossy(&output.stdout));
    sandbox.close().await
}
