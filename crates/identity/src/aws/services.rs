//! What AWS's keys are traded for: logins for ECR and CodeCommit, and access to EKS.

use pawl_base::{Expiring, ReconcileError};
use serde_json::Value;
use url::Url;

use super::{Identity, Keys, Region};
use crate::request::lacks;
use crate::{Caller, Hosts, Password, Request, required};

impl Caller {
    pub async fn aws_keys(&self, region: &Region) -> Result<Keys, ReconcileError> {
        self.token(&Identity { region: region.clone(), sts: None }).await
    }

    /// The login for a repository in CodeCommit.
    pub async fn code_commit_login(&self, url: &Url) -> Result<Password, ReconcileError> {
        self.check_host(Hosts::CodeCommit, url)?;
        let region = Region::or_own(Hosts::CodeCommit.find(url).flatten().as_deref())?;
        Ok(self.aws_keys(&region).await?.code_commit_login(url, &region, jiff::Timestamp::now()))
    }

    pub(crate) async fn ecr_login(
        &self,
        registry: &Url,
    ) -> Result<Expiring<Password>, ReconcileError> {
        let is_public = registry.host_str() == Some("public.ecr.aws");
        let (region, id, service, prefix, place) = match Hosts::Ecr.find(registry).flatten() {
            _ if is_public => (
                Region::new("us-east-1")?,
                "ECR_PUBLIC",
                "ecr-public",
                "SpencerFrontendService",
                "",
            ),
            named => (
                Region::or_own(named.as_deref())?,
                "ECR",
                "ecr",
                "AmazonEC2ContainerRegistry_V20150921",
                "/0",
            ),
        };
        let keys = self.aws_keys(&region).await?;
        let request = Request::to(&region.endpoint(id, &format!("api.{service}")), &[])?;
        let request =
            request.aws_json(&format!("{prefix}.GetAuthorizationToken"), &serde_json::json!({}))?;
        let answer = self.json(keys.signed(request, service, &region)?).await?;
        let data = answer.pointer(&format!("/authorizationData{place}")).unwrap_or(&Value::Null);
        let login =
            String::from_utf8(crate::decoded(data, "/authorizationToken")?).unwrap_or_default();
        let (user, password) = login.split_once(':').ok_or_else(|| lacks("authorizationToken"))?;
        let until =
            data["expiresAt"].as_f64().and_then(|it| jiff::Timestamp::from_second(it as i64).ok());
        Ok(Expiring {
            value: Password::new(user, password),
            until: until.ok_or_else(|| lacks("expiresAt"))?,
        })
    }

    /// An EKS cluster's address and authority.
    pub(crate) async fn describe_eks(
        &self,
        arn: &str,
    ) -> Result<(String, Vec<u8>), ReconcileError> {
        let (region, name) = eks_cluster(arn)?;
        let keys = self.aws_keys(&region).await?;
        let request = Request::to(&region.endpoint("EKS", "eks"), &["clusters", name])?;
        let answer = self.json(keys.signed(request, "eks", &region)?).await?;
        let address = required(&answer, "/cluster/endpoint")?.to_owned();
        Ok((address, crate::decoded(&answer, "/cluster/certificateAuthority/data")?))
    }

    /// A signed request to STS, which the cluster sends on to learn who we are.
    pub(crate) async fn eks_token(&self, arn: &str) -> Result<Expiring<String>, ReconcileError> {
        let (region, name) = eks_cluster(arn)?;
        let sts = Request::to(&region.sts(), &[])?.url;
        let keys = self.expiring(&Identity { region: region.clone(), sts: None }).await?;
        let token = keys.value.eks_token(sts, name, &region, jiff::Timestamp::now());
        // EKS accepts it for 15 minutes.
        let token = Expiring::lasting(token, 14 * 60);
        Ok(Expiring { until: token.until.min(keys.until), ..token })
    }
}

fn eks_cluster(arn: &str) -> Result<(Region, &str), ReconcileError> {
    let invalid = || ReconcileError::authentication("cluster must be the ARN of an EKS cluster");
    let (_, name) = arn.split_once(":cluster/").ok_or_else(invalid)?;
    Ok((Region::of_arn(arn)?, name))
}

impl Request {
    /// A call in AWS's JSON protocol.
    pub fn aws_json(self, target: &str, body: &Value) -> Result<Self, ReconcileError> {
        self.posting("application/x-amz-json-1.1", body.to_string()).header("x-amz-target", target)
    }
}
