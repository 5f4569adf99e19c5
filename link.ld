/* Code that an agent with plain policies never runs. build.rs says why it is set apart.
   A pattern is part of a mangled name: `8nodeward5fleet` is nodeward::fleet, and `nodeward..fleet`
   is that as a type. One that is wrong or stale costs only resident memory. */
SECTIONS {
  .text.commands : {
    *(.text*8nodeward5fleet* .text*nodeward..fleet* .text*8nodeward9manifests* .text*nodeward..manifests*)
    *(.text*3cli7cleanup* .text*3cli6enroll* .text*3cli7explain* .text*3cli4plan* .text*3cli6status*)
    *(.text*3cli8validate* .text*3cli6output* .text*6policy8validate* .text*6policy3crd*)
    *(.text*clap_complete* .text*help_template* .text*schemars* .text*k8s_openapi* .text*walkdir*)
    *(.text*kube_core6schema* .text*kube_core..schema* .text*serde_saphyr3ser* .text*serde_saphyr..ser*)
  }
  .text.options : {
    *(.text*8nodeward4expr* .text*nodeward..expr..[a-h]* .text*_ZN3cel* .text*cel..* .text*regex_lite*)
    *(.text*8nodeward4host* .text*nodeward..host..* .text*6chores4lvms* .text*chores..lvms..[a-z]*)
    *(.text*8nodeward7metrics* .text*7cluster7kubelet* .text*_ZN3der* .text*$LT$der..* .text*x509_cert*)
    *(.text*sources5bootc* .text*sources3tas* .text*sources11cluster_api* .text*sources6nvidia* .text*sources4lvms*)
  }
  /* What libraries have for credential plugins, proxies, error reports and backtraces. */
  .text.unused : {
    *(.text*jsonpath_rust* .text*pest* .text*aho_corasick* .text*regex_automata* .text*regex_syntax*)
    *(.text*_ZN5regex* .text*kube_client..client..auth.._* .text*hyper_timeout* .text*tower_http..trace*)
    *(.text*annotate_snippets* .text*encoding_rs* .text*serde_saphyr2de7snippet* .text*jiff3fmt7strtime*)
    *(.text*gimli* .text*addr2line* .text*rustc_demangle* .text*miniz_oxide* .text*backtrace_rs*)
  }
} INSERT AFTER .text;
