//! Helm's `.prov` files: a chart's metadata and its archive's digest, signed as OpenPGP clear text.

use jiff::Timestamp;
use pgp::composed::CleartextSignedMessage;

use crate::{Keyring, Refusal, Verifier};

/// The keys that may sign charts.
pub struct Provenance(pub Keyring);

/// A chart's archive, and the file that was found beside it.
pub struct SignedChart<'a> {
    /// The name that was asked for. Another signed chart is not accepted in its place.
    pub name: &'a str,
    /// Likewise.
    pub version: &'a str,
    /// Of the archive, as sha256:HEX.
    pub digest: &'a str,
    /// The `.prov` file.
    pub provenance: Option<&'a [u8]>,
}

impl Verifier for Provenance {
    type Signed<'a> = SignedChart<'a>;

    fn verify(&self, chart: SignedChart<'_>, now: Timestamp) -> Result<String, Refusal> {
        let file = pawl_yaml::decode_armor(chart.provenance.ok_or(Refusal::Unsigned)?);
        let (message, _) = CleartextSignedMessage::from_string(&file.map_err(Refusal::invalid)?)
            .map_err(Refusal::invalid)?;
        let (text, signature) = (message.signed_text(), message.signatures().first());
        let verdict =
            self.0.openpgp.verify(text.as_bytes(), signature.ok_or(Refusal::Unsigned)?, now);
        let signer = verdict.map_err(|refusal| self.0.explain(refusal))?;
        // Chart.yaml comes first, and the list of files after the end of that document.
        let (_, list) = text.rsplit_once("\n...\r\n").ok_or(Refusal::OtherContent)?;
        let list = pawl_yaml::to_json(list.as_bytes()).map_err(Refusal::invalid)?;
        let (name, version) = (chart.name, chart.version.trim_start_matches('v'));
        let is_listed = ["", "v"]
            .iter()
            .any(|v| list["files"][format!("{name}-{v}{version}.tgz")] == chart.digest);
        is_listed.then_some(signer).ok_or(Refusal::OtherContent)
    }
}
