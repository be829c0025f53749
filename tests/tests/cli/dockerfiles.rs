//! `cohab image build`, and a Dockerfile's directory as an image.

use cohab::{Host, ImageBuild};
use cohab_tests::servers::HttpServer;
use serde_json::json;

use crate::batches::{batch, column, run};
use crate::project::{Project, Ran, Running};

const RANDOM: &str = "cat /proc/sys/kernel/random/uuid";

pub fn with_dockerfile(text: &str) -> Project {
    let project = Project::new();
    project.write("app/Dockerfile", text);
    project
}

pub fn build(project: &Project, flags: &[&str]) -> Ran {
    project.run(&[&["image", "build", "-t", "built", "app"], flags].concat())
}

/// What `script` prints in the image that was built last.
#[track_caller]
pub fn sh(project: &Project, script: &str) -> String {
    let ran = project.run(&["exec", "--image", "built", "sh", "-ec", script]);
    ran.exits(0).stdout()
}

/// Builds, and returns what `script` prints in the result.
#[track_caller]
pub fn built(project: &Project, script: &str) -> String {
    build(project, &[]).exits(0);
    sh(project, script)
}

fn host(project: &Project) -> cohab::HostBuilder {
    Host::builder().pool(false).image_store(project.store())
}

#[test]
fn variables_expand_by_dockers_rules() {
    let project = with_dockerfile(
        r#"FROM host
        ENV S=foobarbaz EMPTY= A=old
        ENV A=new B=$A
        ENV LEGACY two  "words" $A
        ENV C="$S \$S \n \"q\"" D='$S' E=a\ b F=${S}_x G=$S_x H=5$ \
            # A comment, and an empty line.

            I=${UNSET:-${S:+set}} J=${EMPTY-no}${EMPTY:-yes} K=${EMPTY+yes}${EMPTY:+no} \
            L=${S#f*b},${S##f*b},${S%b*},${S%%b*},${S/ba/$},${S//b?/_}"#,
    );
    let names = "B LEGACY C D E F G H I J K L";
    let values = built(&project, &format!("printenv {names}"));
    let expected = [
        "old",
        "two  words new",
        r#"foobarbaz $S \n "q""#,
        "$S",
        "a b",
        "foobarbaz_x",
        "",
        "5$",
        "set",
        "yes",
        "yes",
        "arbaz,az,foobar,foo,foo$rbaz,foo_r_z",
    ];
    assert_eq!(Vec::from_iter(values.lines()), expected);
}

#[test]
fn an_arg_lasts_for_its_stage_and_is_not_in_the_image() {
    let project = with_dockerfile(
        "ARG BASE=host GLOBAL=global HIDDEN=hidden
        FROM --platform=$BUILDPLATFORM $BASE AS first
        ARG GLOBAL GIVEN=default SHADOWED=arg TARGETOS
        ENV SHADOWED=env
        FROM First
        RUN echo $GLOBAL,$HIDDEN,$GIVEN,$SHADOWED,$TARGETOS > /seen",
    );
    build(&project, &["--build-arg", "GIVEN=a=b"]).exits(0);
    let seen = sh(&project, "cat /seen; echo $GLOBAL,$SHADOWED");
    assert_eq!(seen, "global,,a=b,env,linux\n,env\n");
    assert_eq!(built(&project, "cat /seen"), "global,,default,env,linux\n");
    build(&project, &["--build-arg", "GIVNE=a"]).refuses(&["no ARG", "GIVNE"]);
}

#[test]
fn run_takes_each_form_and_keeps_what_it_leaves_in_tmp() {
    let text = r#"FROM host
WORKDIR /tmp/a
WORKDIR ../b
ARG WHO=you
RUN ["touch", "$exec form"]
RUN echo one \
    # Not for the shell.
    two > joined && echo $((1 << 4)) >> joined
RUN <<EOF
for word in a b; do
  echo $word
done > script
EOF
RUN cat <<-ONE > first && cat > second << 'TWO'
	$WHO
	ONE
$WHO \
RUN false
TWO
RUN <<EOF
#!/usr/bin/awk -f
BEGIN { print "awk" > "shebang" }
EOF
SHELL ["/bin/bash", "-c"]
RUN echo {1..3} > shell
"#;
    let files = "$exec form\nfirst\njoined\nscript\nsecond\nshebang\nshell\n";
    let contents = "you\none two\n16\na\nb\n$WHO \\\nRUN false\nawk\n1 2 3\n";
    let as_on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for text in [text, &as_on_windows] {
        let shown = built(
            &with_dockerfile(text),
            "pwd; ls; cat *; test ! -e /.cohab-build",
        );
        assert_eq!(shown, format!("/tmp/b\n{files}{contents}"));
    }
}

#[test]
fn the_escape_directive_changes_the_escape_character() {
    let project = with_dockerfile(
        "# syntax=docker/dockerfile:1\n# escape=`\nFROM host\nRUN <<E\ntrue\nE\nENV A=c:\\dir `\n B=`$A",
    );
    assert_eq!(built(&project, "printenv A B"), "c:\\dir\n$A\n");
}

#[test]
fn a_process_that_a_step_leaves_running_is_ended() {
    let project = with_dockerfile(
        "FROM host
        RUN (echo started; exec sleep 1000) > /log & until [ -s /log ]; do sleep 0.01; done",
    );
    assert_eq!(built(&project, "cat /log"), "started\n");
}

#[test]
fn user_applies_to_later_steps_and_to_the_image() {
    let project = with_dockerfile(
        "FROM host\nUSER nobody\nWORKDIR /own\nRUN id -un > name\nUSER root\nRUN touch /roots\nUSER nobody",
    );
    let shown = built(&project, "id -un; cat name; stat -c %U . name");
    assert_eq!(shown, "nobody\n".repeat(4));
}

#[test]
fn only_the_stages_that_the_target_needs_are_built() {
    let project = with_dockerfile(
        "FROM host AS tools
        RUN mkdir /out && echo tool > /out/tool && echo junk > /junk
        FROM host AS broken
        RUN exit 7
        FROM host
        COPY --from=tools /out /opt/a
        COPY --from=0 out/t* /opt/b/",
    );
    let shown = built(&project, "cat /opt/a/tool /opt/b/tool; test ! -e /junk");
    assert_eq!(shown, "tool\ntool\n");
    build(&project, &["--target", "tools"]).exits(0);
    assert_eq!(sh(&project, "cat /junk"), "junk\n");
    build(&project, &["--target", "broken"]).refuses(&["line 4: RUN exit 7", "code 7"]);
    build(&project, &["--target", "absent"]).refuses(&["no stage \"absent\""]);
}

#[test]
fn a_step_runs_again_only_if_something_before_it_has_changed() {
    let text = format!("FROM host\nRUN {RANDOM} > /one\nCOPY input /\nRUN {RANDOM} > /two\n");
    let project = with_dockerfile(&text);
    let stamps = |flags| {
        build(&project, flags).exits(0);
        ["cat /one", "cat /two"].map(|script| sh(&project, script))
    };
    project.write("app/input", "a");
    let first = stamps(&[]);

    project.write("app/input", "a");
    project.write("app/unused", "");
    project.write("app/Dockerfile", format!("# New.\n{text}LABEL a=b"));
    assert_eq!(stamps(&[]), first);

    project.write("app/input", "b");
    let second = stamps(&[]);
    assert!(second[0] == first[0] && second[1] != first[1]);

    let third = stamps(&["--rebuild"]);
    assert!(third[0] != second[0] && third[1] != second[1]);
    project.run(&["image", "prune"]).exits(0);
    assert_eq!(stamps(&[]), third);
}

#[test]
fn builds_at_once_run_each_step_once() {
    let project = with_dockerfile(&format!("FROM host\nRUN sleep 0.2; {RANDOM} > /one"));
    let builds = [(); 4].map(|()| project.start(&["image", "build", "app"]));
    let ended = builds.map(|running| running.finish().exits(0));
    assert!(ended.iter().all(|ran| ran.stdout() == ended[0].stdout()));
    let running = ended
        .iter()
        .filter(|ran| ran.stderr().contains("RUN sleep"));
    assert_eq!(running.count(), 1);
}

#[test]
fn a_failed_step_shows_its_output_and_is_not_cached() {
    let project = with_dockerfile("FROM host\nRUN printf 'it \\033[2Jbroke' >&2; exit 3");
    for _ in 0..2 {
        let expected = ["app/Dockerfile, line 2", "code 3", "it \\u{1b}[2Jbroke"];
        build(&project, &["--quiet"]).refuses(&expected);
    }
    project.write("app/Dockerfile", "FROM host\nRUN sleep 1000");
    build(&project, &["--timeout", "100ms"]).refuses(&["line 2", "timed out"]);
    project.write("app/Dockerfile", "FROM scratch\nRUN true");
    build(&project, &[]).refuses(&["line 2", "no program", "/bin/sh"]);
}

#[test]
fn anything_else_is_refused_by_name_and_line_before_a_step_runs() {
    let nested = format!("ENV A={}", "${B:-".repeat(100));
    let cases = [
        ("FETCH x", "FETCH"),
        ("ONBUILD RUN true", "ONBUILD is not supported"),
        (
            "RUN --mount=type=cache,target=/c true",
            "--mount is not supported",
        ),
        ("RUN --network=host true", "--network=host is not supported"),
        ("COPY --link a b", "--link is not supported"),
        ("ADD --checksum=sha256:0 a b", "--checksum is not supported"),
        ("ADD https://example.com/a /", "outside the context"),
        ("COPY --from=9 a b", "an earlier stage"),
        (
            "FROM --platform=windows/arm host",
            "--platform=windows/arm is not",
        ),
        ("FROM host AS A", "an earlier stage has that name"),
        ("RUN cat <<END\ntext", "no line \"END\""),
        (
            "HEALTHCHECK --interval=often CMD true",
            "\"often\" is not a duration",
        ),
    ];
    let project = Project::new();
    for (line, why) in cases {
        let text = format!("FROM host AS a\nRUN cat <<E\nFETCH\nE\n\n{line}\n");
        project.write("app/Dockerfile", text);
        let ran = build(&project, &[]).says(&["app/Dockerfile, line 6: ", why]);
        assert_eq!(ran.exits(125).stderr().lines().count(), 1);
    }
    let cases = [
        ("LABEL cohab.base=host", "cohab's own"),
        ("ENV A=1 B", "expected NAME=VALUE"),
        ("ENV A=\"open", "a closing \" is missing"),
        ("ENV A ${B:?give B}", "B has no value. give B"),
        ("EXPOSE http", "not a port"),
        (&nested, "nested past the limit"),
    ];
    for (line, why) in cases {
        project.write("app/Dockerfile", format!("FROM scratch\n{line}"));
        build(&project, &[]).refuses(&["line 2: ", why]);
    }
    let utf16 = "FROM host".encode_utf16().flat_map(u16::to_le_bytes);
    let cases: [(Vec<u8>, _); 7] = [
        (Vec::new(), "FROM"),
        (utf16.collect(), "not UTF-8"),
        (
            "# syntax=example/other\nFROM host".into(),
            "line 1: the syntax",
        ),
        ("FROM .".into(), "each the base of another"),
        (vec![b'#'; 2 << 20], "limit of 1 MiB"),
        ("FROM host\n".repeat(1001).into(), "at most 1000"),
        (
            format!("FROM scratch\n{}", "ENV A=x$A$A\n".repeat(40)).into(),
            "limit of 4 MiB",
        ),
    ];
    for (text, why) in cases {
        project.write("app/Dockerfile", text);
        build(&project, &[]).refuses(&[why]);
    }
}

#[tokio::test]
async fn metadata_is_stored_and_inherited() {
    let project = with_dockerfile(
        r#"FROM scratch AS base
        LABEL "a b"="c d" version=1
        MAINTAINER Example
        EXPOSE 80 53/udp 7000-7001
        VOLUME /data
        STOPSIGNAL SIGINT
        HEALTHCHECK --interval=1m30s --retries=2 CMD curl localhost
        CMD ["serve"]
        ENTRYPOINT ["init", "--"]
        FROM base AS wrapped
        ENTRYPOINT exec wrap
        FROM base AS cleared
        ENTRYPOINT []
        CMD run it"#,
    );
    let host = host(&project).build().unwrap();
    let config = async |target: &str| {
        let mut build = ImageBuild::new(project.path("app"));
        (build.target, build.tag) = (Some(target.into()), Some(target.into()));
        host.build_image(build).await.unwrap();
        let config = host.image_config(target).await.unwrap();
        assert_eq!(config.labels["a b"], "c d");
        json!([config.entrypoint, config.cmd])
    };
    assert_eq!(config("base").await, json!([["init", "--"], ["serve"]]));
    assert_eq!(
        config("wrapped").await,
        json!([["/bin/sh", "-c", "exec wrap"], []])
    );
    assert_eq!(
        config("cleared").await,
        json!([[], ["/bin/sh", "-c", "run it"]])
    );

    let store = cohab_images::Store::new(project.store());
    let image = store.resolve(&"cleared".parse().unwrap()).await.unwrap();
    let stored = image.settings().unwrap();
    let ports = json!({ "80/tcp": {}, "53/udp": {}, "7000/tcp": {}, "7001/tcp": {} });
    let test = ["CMD-SHELL", "curl localhost"];
    let check = json!({ "Test": test, "Interval": 90_000_000_000_u64, "Retries": 2 });
    let fields = ["ExposedPorts", "Volumes", "StopSignal", "Healthcheck"];
    let expected = [ports, json!({ "/data": {} }), json!("SIGINT"), check];
    assert_eq!(fields.map(|field| stored[field].clone()), expected);
}

#[tokio::test]
async fn a_build_has_one_timeout_for_all_its_steps() {
    let steps = String::from_iter((0..50).map(|n| format!("RUN sleep 0.1; touch {n}\n")));
    let project = with_dockerfile(&format!("FROM host\n{steps}"));
    let mut build = ImageBuild::new(project.path("app"));
    build.timeout = Some(std::time::Duration::from_secs(1));
    let error = host(&project)
        .build()
        .unwrap()
        .build_image(build)
        .await
        .unwrap_err();
    assert_eq!(error.kind(), "timed-out");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_step_has_the_builds_network_and_is_cached_for_others_unless_it_was_denied() {
    let server = HttpServer::start().await;
    let (url, rule) = (server.url("/file"), server.url(""));
    // Without the proxy, a loopback address is the sandbox's own, and nothing is denied.
    let fetch = format!("curl -fsS --noproxy '' {url}");
    let project = with_dockerfile(&format!("FROM host\nRUN {fetch} > /got || true"));
    assert_eq!(built(&project, "cat /got"), "");
    let exec = |flags: &[&str]| {
        let ran = project.run(&[&["exec", "--image", "app"], flags, &["cat", "/got"]].concat());
        ran.exits(0).stdout()
    };
    assert_eq!(exec(&["--allow", &rule]), "ok");
    assert_eq!(exec(&[]), "ok");
    assert_eq!(server.seen().len(), 1);

    project.write("app/Dockerfile", format!("FROM host\nRUN {fetch}"));
    build(&project, &[]).refuses(&["it was denied", "would allow"]);
    project.write(
        "app/Dockerfile",
        format!("FROM host\nRUN --network=none {fetch}"),
    );
    build(&project, &["--allow", &rule]).refuses(&["line 2"]);
    assert_eq!(server.seen().len(), 1);
}

#[test]
fn from_takes_any_image_value_and_an_alias_maps_a_name() {
    let project =
        with_dockerfile("FROM ../base\nCOPY --from=./root /motd /\nCOPY --from=node /v /");
    project.write("base/Dockerfile", "FROM debian:12\nRUN echo base > /base");
    project.write("app/root/motd", "motd\n");
    project.write("app/node/Dockerfile", "FETCH nothing");
    project.write("node-root/v", "node\n");
    let with_aliases = |aliases| {
        let mut command = project.command(&["image", "build", "-t", "built", "app"]);
        Running::start(command.env("COHAB_IMAGE_ALIASES", aliases)).finish()
    };
    with_aliases("docker.io/library/debian:12=host, node:latest=./node-root").exits(0);
    assert_eq!(sh(&project, "cat /base /motd /v"), "base\nmotd\nnode\n");
    with_aliases("debian").refuses(&["COHAB_IMAGE_ALIASES", "NAME=IMAGE"]);

    project.write("other", "FROM built\nCOPY root/motd /again");
    build(&project, &["-f", "other"]).exits(0);
    assert_eq!(sh(&project, "cat /base /again"), "base\nmotd\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_team_builds_its_image_with_its_own_network() {
    let server = HttpServer::start().await;
    let team = format!(
        "sandbox = {{ image = './app', network.allow = ['{}'] }}
        agents.a = {{ program = 'cat', args = ['/got'] }}",
        server.url("")
    );
    let project = batch(&team, "{}\n{}\n");
    let url = server.url("/file");
    project.write(
        "app/Dockerfile",
        format!("FROM host\nRUN curl -fsS {url} > /got"),
    );
    run(&project, &[]).exits(0);
    assert_eq!(column(&project, "/agents/a/stdout"), json!(["ok", "ok"]));
    assert_eq!(project.run_team(0)["agents"]["a"]["stdout"], "ok");
    assert_eq!(server.seen().len(), 1);
}

#[test]
fn a_tasks_dockerfile_cannot_name_the_host_or_a_path_outside() {
    let team = "sandbox.image = '{{image}}'\nagents.a = { program = 'true' }";
    let project = batch(team, r#"{"image": "./app"}"#);
    project.write("private/key", "secret");
    project.write("app/Dockerfile", "FROM host");
    build(&project, &[]).exits(0);
    for text in [
        "FROM host",
        "FROM built",
        "FROM ../private",
        "FROM scratch\nCOPY --from=../private key /",
    ] {
        project.write("app/Dockerfile", text);
        run(&project, &[])
            .exits(125)
            .says(&["Dockerfile, line", "a task"]);
    }
}

#[test]
fn a_bare_name_means_the_directory_until_an_image_has_that_name() {
    let project = with_dockerfile("FROM host\nARG V=directory\nENV V=$V");
    let team = "sandbox.image = 'app'\nagents.a = { program = 'printenv', args = ['V'] }";
    project.write("team.toml", team);
    let expect = |value: &str| {
        let ran = project.run(&["exec", "--image", "app", "printenv", "V"]);
        assert_eq!(ran.exits(0).stdout(), value);
        assert_eq!(project.run_team(0)["agents"]["a"]["stdout"], value);
    };
    expect("directory\n");
    let build = ["image", "build", "-t", "app", "--build-arg", "V=tag", "app"];
    project.run(&build).exits(0);
    expect("tag\n");
    project.run(&["image", "rm", "app"]).exits(0);
    expect("directory\n");
}
