//! A Bucket in Azure's emulator, which checks account keys and shared access signatures.

use crate::support::World;
use crate::support::emulators::{AzureLogin, Emulator};

#[test]
#[ignore = "needs Azurite: make test-peers"]
fn a_bucket_reads_blobs_with_an_account_key_or_a_shared_access_signature() {
    for login in [AzureLogin::AccountKey, AzureLogin::Sas] {
        let (world, azure) = (World::new(), Emulator::azure(login));
        ["a", "b%20c/d%2Be", "left/out"].iter().for_each(|name| azure.put_blob(name, name));
        azure.put_blob(".sourceignore", "left/");
        let keys = azure.store["keys"].as_object().unwrap();
        world.secret(
            "keys",
            &Vec::from_iter(keys.iter().map(|(name, it)| (&**name, it.as_str().unwrap()))),
        );
        let endpoint = &azure.store["spec"]["endpoint"];
        world.source("Bucket", "files", &format!("provider: azure, endpoint: {endpoint}, bucketName: backup, secretRef: {{name: keys}}"));
        let files = world.files(&world.fetched("Bucket", "files"));
        assert_eq!(
            serde_json::json!(files),
            serde_json::json!({ "a": "a", "b c/d+e": "b%20c/d%2Be" })
        );
        world.secret("keys", &[("accountKey", "d3Jvbmc=")]);
        world.request("Bucket", "files", &[]);
        world.failed("Bucket", "files", "403 Forbidden");
    }
}
