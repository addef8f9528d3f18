//! The fields that all reconciled kinds have in common.

use k8s_openapi::NamespaceResourceScope;
use serde::Serialize;

use crate::etcd::{EtcdCluster, EtcdClusterStatus};
use crate::generator::{self, ArtifactGenerator, ArtifactGeneratorStatus};
use crate::helm::{HelmRelease, HelmReleaseStatus, KubeConfig};
use crate::image::{
    ImagePolicy, ImagePolicyStatus, ImageRepository, ImageRepositoryStatus, ImageUpdateAutomation,
    ImageUpdateAutomationStatus,
};
use crate::kustomize::{Kustomization, KustomizationStatus};
use crate::meta::{Condition, FORCE_AT, RESET_AT};
use crate::notification::{Receiver, ReceiverStatus};
use crate::rollout::{RolloutPolicy, RolloutPolicyStatus};
use crate::source::{
    Bucket, BucketStatus, GitRepository, GitRepositoryStatus, HelmChart, HelmChartStatus,
    HelmRepository, HelmRepositoryStatus, OciRepository, OciRepositoryStatus, RepositoryKind,
};

/// A kind that one of pawl's controllers reconciles.
pub trait Reconciled: kube::Resource<DynamicType = (), Scope = NamespaceResourceScope> {
    /// The type of its status.
    type Status: Clone + Default + PartialEq + Serialize + Send + Sync;

    /// Its status, once it has one.
    fn status(&self) -> Option<&Self::Status>;

    /// The conditions in a status of this kind.
    fn conditions_in(status: &Self::Status) -> &[Condition];

    /// The fields of a status that every kind has.
    fn common_status(status: &mut Self::Status) -> CommonStatus<'_>;

    /// The generation that the status describes, once there is a status.
    fn observed_generation(&self) -> Option<i64>;

    /// Whether `spec.suspend` is set.
    fn is_suspended(&self) -> bool;

    /// Whether it only holds settings for other objects, and so has no status.
    fn is_static(&self) -> bool {
        false
    }

    /// The kubeconfig of the cluster that it acts on, if that is not the controller's own.
    fn kube_config(&self) -> Option<&KubeConfig> {
        None
    }

    /// The ServiceAccount whose rights the work is limited to.
    fn service_account_name(&self) -> Option<&str> {
        None
    }

    /// The request annotations that this kind has besides `requestedAt`, each with the field that answers it.
    fn other_requests(_status: &mut Self::Status) -> Vec<(&'static str, &mut Option<String>)> {
        Vec::new()
    }

    /// Its conditions.
    fn conditions(&self) -> &[Condition] {
        self.status().map_or(&[], Self::conditions_in)
    }
}

/// The fields of a status that every kind has, for writing.
pub struct CommonStatus<'a> {
    /// `status.conditions`.
    pub conditions: &'a mut Vec<Condition>,
    /// `status.observedGeneration`, if the kind has it.
    pub observed_generation: Option<&'a mut i64>,
    /// `status.lastHandledReconcileAt`.
    pub last_handled_reconcile_at: &'a mut Option<String>,
}

/// `in FIELD` is for a status that keeps the common fields in a flattened part. `with` names the optional methods that apply.
macro_rules! reconciled {
    ($($kind:ty: $status:ty $(, in $part:ident)? $(, with $($field:ident)+)?;)*) => {$(
        impl Reconciled for $kind {
            type Status = $status;

            fn status(&self) -> Option<&$status> {
                self.status.as_ref()
            }

            fn conditions_in(status: &$status) -> &[Condition] {
                &status$(.$part)?.conditions
            }

            fn common_status(status: &mut $status) -> CommonStatus<'_> {
                CommonStatus {
                    conditions: &mut status$(.$part)?.conditions,
                    observed_generation: Some(&mut status$(.$part)?.observed_generation),
                    last_handled_reconcile_at: &mut status$(.$part)?.last_handled_reconcile_at,
                }
            }

            fn observed_generation(&self) -> Option<i64> {
                Some(self.status.as_ref()?$(.$part)?.observed_generation)
            }

            fn is_suspended(&self) -> bool {
                self.spec.suspend
            }

            $($(reconciled!($field);)+)?
        }
    )*};
    (kube_config) => {
        fn kube_config(&self) -> Option<&KubeConfig> {
            self.spec.kube_config.as_ref()
        }
    };
    (service_account_name) => {
        fn service_account_name(&self) -> Option<&str> {
            self.spec.service_account_name.as_deref()
        }
    };
    (force_and_reset) => {
        fn other_requests(status: &mut Self::Status) -> Vec<(&'static str, &mut Option<String>)> {
            vec![
                (FORCE_AT, &mut status.last_handled_force_at),
                (RESET_AT, &mut status.last_handled_reset_at),
            ]
        }
    };
    (repository_type) => {
        fn is_static(&self) -> bool {
            self.spec.kind == Some(RepositoryKind::Oci)
        }
    };
}

reconciled! {
    HelmRelease: HelmReleaseStatus, with kube_config service_account_name force_and_reset;
    Kustomization: KustomizationStatus, with kube_config service_account_name;
    RolloutPolicy: RolloutPolicyStatus, with service_account_name;
    EtcdCluster: EtcdClusterStatus, with service_account_name;
    Receiver: ReceiverStatus;
    ImageRepository: ImageRepositoryStatus;
    ImagePolicy: ImagePolicyStatus;
    ImageUpdateAutomation: ImageUpdateAutomationStatus;
    GitRepository: GitRepositoryStatus, in source;
    OciRepository: OciRepositoryStatus, in source;
    Bucket: BucketStatus, in source;
    HelmRepository: HelmRepositoryStatus, in source, with repository_type;
    HelmChart: HelmChartStatus, in source;
}

impl Reconciled for ArtifactGenerator {
    type Status = ArtifactGeneratorStatus;

    fn status(&self) -> Option<&Self::Status> {
        self.status.as_ref()
    }

    fn conditions_in(status: &Self::Status) -> &[Condition] {
        &status.conditions
    }

    fn common_status(status: &mut Self::Status) -> CommonStatus<'_> {
        let ArtifactGeneratorStatus { conditions, last_handled_reconcile_at, .. } = status;
        CommonStatus { conditions, observed_generation: None, last_handled_reconcile_at }
    }

    fn observed_generation(&self) -> Option<i64> {
        self.conditions().iter().find(|it| it.kind == "Ready").map(|it| it.observed_generation)
    }

    fn is_suspended(&self) -> bool {
        generator::is_disabled(&self.metadata)
    }
}
