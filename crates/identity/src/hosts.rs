//! Which servers may get a cloud's tokens. Specs and encrypted files name servers, and a token opens much more than one.

use pawl_base::ReconcileError;
use regex::Regex;
use url::{Position, Url};

use crate::Caller;

/// An AWS region, such as `eu-west-1`. No bucket's or load balancer's name in that position has this shape.
pub(crate) const REGION: &str = r"[a-z]{2,4}(?:-[a-z]+)+-[0-9]+";
const AWS: &str = r"amazonaws\.(?:com|com\.cn|eu)";

/// A cloud's own servers for one service.
#[derive(Clone, Copy, Debug)]
pub enum Hosts {
    AwsSts,
    Ecr,
    CodeCommit,
    Acr,
    AzureBlob,
    AzureDevOps,
    AzureKeyVault,
    ArtifactRegistry,
    CloudStorage,
}

impl Hosts {
    /// The service's name, and a pattern. A group in the pattern is the region.
    fn describe(self) -> (&'static str, String) {
        let (name, pattern) = match self {
            Self::AwsSts => {
                ("AWS STS", r"(?:[-a-z0-9]+\.)?sts(?:-fips)?(?:\.(REGION))?(?:\.vpce)?\.AWS")
            }
            Self::Ecr => (
                "Amazon ECR",
                r"[0-9]{12}\.dkr[.-]ecr(?:-fips)?\.(REGION)\.(?:AWS|on\.aws)|public\.ecr\.aws",
            ),
            Self::CodeCommit => ("AWS CodeCommit", r"git-codecommit(?:-fips)?\.(REGION)\.AWS"),
            Self::Acr => ("Azure Container Registry", r".+\.azurecr\.(?:io|cn|us)"),
            Self::AzureBlob => (
                "Azure Blob Storage",
                r".+\.blob\.(?:core\.(?:windows\.net|chinacloudapi\.cn|usgovcloudapi\.net)|storage\.azure\.net)",
            ),
            Self::AzureDevOps => ("Azure DevOps", r"dev\.azure\.com|[^.]+\.visualstudio\.com"),
            Self::AzureKeyVault => (
                "Azure Key Vault",
                r"[^.]+\.(?:vault|managedhsm)\.(?:azure\.net|azure\.cn|usgovcloudapi\.net)",
            ),
            Self::ArtifactRegistry => (
                "Google Artifact Registry",
                r"(?:.+\.)?gcr\.io|.+-docker\.pkg\.dev|docker\.s3nsregistry\.fr",
            ),
            Self::CloudStorage => ("Google Cloud Storage", r"storage\.googleapis\.com"),
        };
        (name, format!("^(?:{})$", pattern.replace("REGION", REGION).replace("AWS", AWS)))
    }

    /// `None` if the URL is not the service's. Otherwise its region, if the host names one.
    pub(crate) fn find(self, url: &Url) -> Option<Option<String>> {
        let host = url.host_str().filter(|_| url.scheme() == "https")?;
        let found = Regex::new(&self.describe().1).ok()?.captures(host)?;
        Some(found.get(1).map(|region| region.as_str().to_owned()))
    }
}

impl Caller {
    /// Refuses a URL that is neither the service's, over HTTPS, nor on a trusted host.
    pub fn check_host(&self, hosts: Hosts, url: &Url) -> Result<(), ReconcileError> {
        if hosts.find(url).is_some() || self.trusts(url) {
            return Ok(());
        }
        let (origin, name) = (url.origin().ascii_serialization(), hosts.describe().0);
        Err(ReconcileError::authentication(format!(
            "{origin} gets no token, since it is not {name} over HTTPS; --trusted-cloud-hosts can allow it"
        )))
    }

    pub(crate) fn trusts(&self, url: &Url) -> bool {
        let host = &url[Position::BeforeHost..Position::AfterPort];
        self.identities.settings.trusted_hosts.iter().any(|it| it.eq_ignore_ascii_case(host))
    }
}

#[cfg(test)]
mod tests {
    use super::Hosts::*;

    #[test]
    fn only_the_clouds_own_servers_match() {
        let region = |name: &str| Some(Some(name.to_owned()));
        for (hosts, url, expected) in [
            (Ecr, "https://123456789012.dkr.ecr.eu-west-1.amazonaws.com", region("eu-west-1")),
            (
                Ecr,
                "https://123456789012.dkr.ecr-fips.us-gov-west-1.amazonaws.com",
                region("us-gov-west-1"),
            ),
            (Ecr, "https://123456789012.dkr.ecr.cn-north-1.amazonaws.com.cn", region("cn-north-1")),
            (Ecr, "https://public.ecr.aws", Some(None)),
            (Ecr, "http://public.ecr.aws", None),
            (Ecr, "https://123456789012.dkr.ecr.eu-west-1.amazonaws.com.a.test", None),
            (Ecr, "https://123456789012.dkr.ecr.s3.amazonaws.com", None),
            (AwsSts, "https://sts.amazonaws.com", Some(None)),
            (AwsSts, "https://vpce-1-a.sts.us-east-1.vpce.amazonaws.com", region("us-east-1")),
            (AwsSts, "https://sts.s3-us-west-2.amazonaws.com", None),
            (
                CodeCommit,
                "https://git-codecommit.us-east-2.amazonaws.com/v1/repos/a",
                region("us-east-2"),
            ),
            (Acr, "https://a.azurecr.io", Some(None)),
            (Acr, "https://a.azurecr.io@a.test", None),
            (AzureBlob, "https://a.blob.core.windows.net", Some(None)),
            (AzureDevOps, "https://org@dev.azure.com/org/a/_git/a", Some(None)),
            (AzureKeyVault, "https://a.vault.azure.net", Some(None)),
            (AzureKeyVault, "https://a.test/.vault.azure.net", None),
            (ArtifactRegistry, "https://europe-west1-docker.pkg.dev", Some(None)),
            (ArtifactRegistry, "https://notgcr.io", None),
            (CloudStorage, "https://storage.googleapis.com", Some(None)),
        ] {
            assert_eq!(hosts.find(&url.parse().unwrap()), expected, "{url}");
        }
    }
}
