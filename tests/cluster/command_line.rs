//! What ends before any request is made.

use std::{fs, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::support::NODEWARD;

/// The exit status, stdout and stderr, with `config.yaml` holding `config`.
fn nodeward(args: &str, config: &str, variables: &[(&str, &str)]) -> (Option<i32>, String, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("config.yaml"), config).unwrap();
    let mut command = Command::new(NODEWARD);
    command
        .current_dir(&folder)
        .env_clear()
        .env("HOME", folder.path())
        .envs(variables.iter().copied());
    let output = command.args(args.split(' ')).output().unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn a_bad_start_is_one_message_and_status_1() {
    let run = "run --config config.yaml";
    let named = "nodeName: a";
    for (args, config, variables, expected) in [
        (run, "sources: {botc: {}}", &[][..], "error: config.yaml: unknown key sources.botc"),
        (run, "log: [", &[], "error: config.yaml: "),
        (
            run,
            "",
            &[("NODEWARD_LOG__FORMAT", "xml")],
            "error: variable NODEWARD_LOG__FORMAT: log.format: \"xml\" is not one of",
        ),
        (
            run,
            "",
            &[("NODE_NAME", "a_b")],
            "error: variable NODE_NAME: \"a_b\" is no Kubernetes name",
        ),
        ("run --config absent.yaml", "", &[], "error: absent.yaml: No such file"),
        (
            "--kubeconfig absent run --config config.yaml",
            named,
            &[],
            "cannot use the kubeconfig absent",
        ),
        (
            "run --config config.yaml --context absent",
            named,
            &[("KUBECONFIG", "config.yaml")],
            "absent",
        ),
        (run, named, &[], "found no credentials; give --kubeconfig"),
    ] {
        let (status, stdout, stderr) = nodeward(args, config, variables);
        assert_eq!((status, &*stdout, stderr.lines().count()), (Some(1), "", 1), "{stderr}");
        assert!(stderr.contains(expected), "{stderr}");
    }
    assert_eq!(nodeward("run --no-such-flag", "", &[]).0, Some(1));
}

#[test]
fn no_error_quotes_a_credential() {
    let kubeconfig = |cluster: &str, user: &str| {
        format!(
            "current-context: c\ncontexts: [{{name: c, context: {{cluster: c, user: u}}}}]\n\
             clusters: [{{name: c, cluster: {{{cluster}}}}}]\nusers: [{{name: u, user: {{{user}}}}}]"
        )
    };
    let server = "server: 'https://127.0.0.1:1', insecure-skip-tls-verify: true";
    let plugin = |script: &str| {
        let exec = format!("command: /bin/sh, args: [-c, '{script}'], interactiveMode: Never");
        kubeconfig(server, &format!("exec: {{{exec}, env: [{{name: A, value: SECRET}}]}}"))
    };
    let pem =
        BASE64_STANDARD.encode("-----BEGIN PRIVATE KEY----- SECRET -----END PRIVATE KEY-----");
    let one_line_key = format!("client-certificate-data: {pem}, client-key-data: {pem}");
    for (file, expected) in [
        (kubeconfig(server, "token: SECRET, as-groups: SECRET"), "it is not valid at line 4"),
        (kubeconfig(server, "token: [SECRET"), "it is not valid at line 4"),
        (kubeconfig(server, "token: \"SEC\\nRET\""), "the token is not valid"),
        (kubeconfig(server, "token: \"SECRET\\n\""), "cannot use the cluster"),
        (kubeconfig(server, &one_line_key), "the certificate or its key is not valid PEM"),
        (plugin("echo $A; exit 3"), "the credential plugin ended with exit status: 3"),
        (plugin("echo [$A"), "the credential plugin's output is not valid"),
        (kubeconfig(&format!("{server}, proxy-url: 'ftp://u:SECRET@127.0.0.1:1'"), ""), "proxy"),
        (kubeconfig(&server.replace("//", "//u:SECRET@"), ""), "https://127.0.0.1:1/"),
    ] {
        let args = "cleanup --all --config /dev/null --kubeconfig config.yaml";
        let (status, _, stderr) = nodeward(args, &file, &[]);
        assert_eq!((status, stderr.lines().count()), (Some(1), 1), "{stderr}");
        assert!(stderr.contains(expected) && !stderr.contains("SECRET"), "{stderr}");
    }
}

#[test]
fn the_version_is_there_for_every_command() {
    for args in ["--version", "run --version", "crd --version"] {
        let (status, stdout, _) = nodeward(args, "", &[]);
        assert_eq!(
            (status, stdout.split_whitespace().last()),
            (Some(0), Some(env!("CARGO_PKG_VERSION")))
        );
    }
}
