//! What the Dockerfile builds. That its binary is static shows in its running as a pod.

use crate::support::*;

#[test]
fn the_default_image_is_small_and_not_root() {
    let images = images();
    let [agent, wiping] = ["agent", "wiping"].map(|name| images.bytes(name).unwrap());
    println!("Uncompressed, the image has {agent} bytes, and the wiping image {wiping}.");
    assert!(agent <= 20_000_000);
    assert_eq!(images.configuration("agent").unwrap()["config"]["User"], "65532:65532");
}
