//! Invariants 1 and 3.

use cohab::{Error, Policy};
use futures::future::join_all;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn sixty_four_live_views_each_see_their_own_value() {
    let sandbox = builder().env("SHARED", "yes").create().await.unwrap();
    let owner = sandbox.view();
    let seen = join_all((0..64).map(async |n| {
        let view = owner.with_env([("ROLE", n.to_string())]);
        run(&view, "meet /all 64; envs").await
    }));
    for (n, variables) in seen.await.iter().enumerate() {
        assert_eq!(*variables, format!("SHARED=yes,ROLE={n}"));
    }
    assert_eq!(run(&owner, "envs").await, "SHARED=yes");
    assert!(std::env::var_os("ROLE").is_none());
    assert!(
        std::env::var_os("PATH").is_some(),
        "the host has variables that guests did not see"
    );
}

#[tokio::test]
async fn a_judge_sees_a_solvers_files_but_none_of_its_variables() {
    let sandbox = sandbox().await;
    let solver = sandbox.view().with_env([("HINT", "42")]);
    run(&solver, "write /answer 42").await;
    let judge = solver.with_env([("ROLE", "judge")]);
    assert_eq!(run(&judge, "envs; read /answer").await, "ROLE=judge\n42");
}

#[tokio::test]
async fn the_launch_overrides_the_view_which_overrides_the_sandbox() {
    let sandbox = builder()
        .env("A", "box")
        .env("B", "box")
        .env("C", "box")
        .create()
        .await
        .unwrap();
    let view = sandbox.view().with_env([("B", "view"), ("C", "view")]);
    let output = view
        .launch("probe-process")
        .arg("envs")
        .env("C", "launch")
        .output()
        .await;
    assert_eq!(text(output.unwrap().stdout), "A=box,B=view,C=launch");
}

#[tokio::test]
async fn a_process_inherits_its_launchers_variables_and_an_agent_does_not() {
    let sandbox = builder().env("SHARED", "1").create().await.unwrap();
    let view = sandbox.view().with_env([("MINE", "2")]);
    assert_eq!(run(&view, "process X=3 envs").await, "SHARED=1,MINE=2,X=3");
    assert_eq!(run(&view, "agent X=3 envs").await, "SHARED=1,X=3");
    assert_eq!(run(&view, "process clear X=3 envs").await, "X=3");
}

#[tokio::test]
async fn a_secrets_placeholder_is_not_inherited() {
    let builder = builder()
        .allow("api.example.com")
        .secret("KEY", "s3cret", ["api.example.com"]);
    let sandbox = builder.create().await.unwrap();
    let agent = sandbox
        .view()
        .launch("probe")
        .secret("KEY")
        .agent()
        .await
        .unwrap();
    let placeholder = agent.ask("env KEY").await.unwrap();
    assert!(placeholder != "unset" && !placeholder.contains("s3cret"));
    assert_eq!(agent.ask("process {env KEY}").await.unwrap(), "unset");
    assert_eq!(run(&sandbox.view(), "env KEY").await, "unset");
}

#[tokio::test]
async fn a_directory_sets_pwd_and_a_relative_one_starts_at_the_launchers() {
    let sandbox = sandbox().await;
    let view = sandbox.view();
    view.write("/a/b/file", "here").await.unwrap();
    let agent = view.launch("probe").cwd("a").agent().await.unwrap();
    assert_eq!(agent.ask("envs").await.unwrap(), "PWD=/a");
    assert_eq!(
        agent
            .ask("process cwd:b {read file; env PWD}")
            .await
            .unwrap(),
        "here\n/a/b"
    );
    assert_eq!(agent.ask("process cwd; agent cwd").await.unwrap(), "/a\n/");
}

#[tokio::test]
async fn a_variable_that_would_read_as_another_is_refused() {
    let sandbox = sandbox().await;
    for (key, value) in [("A=B", "c"), ("", "c"), ("A", "b\0C=d")] {
        let refused = exec(&sandbox.view().with_env([(key, value)]), "envs").await;
        assert!(matches!(refused, Err(Error::Invalid(_))), "{refused:?}");
    }
}

#[tokio::test]
async fn a_borrower_is_refused_unless_the_policy_is_the_one_it_requires() {
    let sandbox = builder()
        .allow("a.example.com")
        .allow("b.example.com")
        .create()
        .await
        .unwrap();
    let policy = |allow: &[&str]| Policy::new(allow.iter().copied(), [""; 0]).unwrap();
    sandbox
        .view()
        .require(&policy(&["B.example.com.", "a.example.com"]))
        .unwrap();
    for other in [&["a.example.com"][..], &["*"], &[]] {
        let refusal = sandbox.view().require(&policy(other)).unwrap_err();
        assert!(matches!(refusal, Error::Placement { .. }));
        let message = refusal.to_string();
        assert!(message.contains(&policy(other).to_string()), "{message}");
        assert!(message.contains(&sandbox.policy().to_string()), "{message}");
    }
}
