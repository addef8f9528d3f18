# Generated from api/ by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: providers.notification.toolkit.fluxcd.io
spec:
  group: notification.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-notifications
    kind: Provider
    plural: providers
    singular: provider
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta3
    schema:
      openAPIV3Schema:
        description: A service that gets the messages of Alerts.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A service, and how to reach it.
            properties:
              address:
                description: The URL. The key `address` of the Secret takes its place.
                maxLength: 2048
                type: string
              certSecretRef:
                description: A Secret with `ca.crt`, or with `tls.crt` and `tls.key`,
                  or with all three.
                properties:
                  name:
                    description: Its name.
                    type: string
                required:
                - name
                type: object
              channel:
                description: The channel, room or routing key.
                maxLength: 2048
                type: string
              commitStatusExpr:
                description: A CEL expression over `event`, `alert` and `provider`
                  that gives the name of a commit's status.
                type: string
              interval:
                description: It has no effect.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              proxy:
                description: The URL of a proxy. `proxySecretRef` takes its place.
                maxLength: 2048
                pattern: ^(http|https)://.*$
                type: string
              proxySecretRef:
                description: A Secret with a proxy's `address`, and perhaps `username`
                  and `password`.
                properties:
                  name:
                    description: Its name.
                    type: string
                required:
                - name
                type: object
              secretRef:
                description: A Secret with any of `address`, `token`, `username`,
                  `password`, `headers` and `proxy`.
                properties:
                  name:
                    description: Its name.
                    type: string
                required:
                - name
                type: object
              serviceAccountName:
                description: For a cloud identity. Not supported.
                type: string
              suspend:
                description: Send nothing.
                type: boolean
              timeout:
                description: 'How long one delivery may take. Default: 15s.'
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m))+$
                type: string
              type:
                description: The kind of service.
                enum:
                - alertmanager
                - azuredevops
                - azureeventhub
                - bitbucket
                - bitbucketserver
                - datadog
                - discord
                - generic
                - generic-hmac
                - gitea
                - giteapullrequestcomment
                - github
                - githubdispatch
                - githubpullrequestcomment
                - gitlab
                - gitlabmergerequestcomment
                - googlechat
                - googlepubsub
                - grafana
                - lark
                - matrix
                - msteams
                - nats
                - opsgenie
                - otel
                - pagerduty
                - rocket
                - sentry
                - slack
                - telegram
                - webex
                - zulip
                type: string
              username:
                description: The name under which messages are posted.
                maxLength: 2048
                type: string
            required:
            - type
            type: object
            x-kubernetes-validations:
            - message: spec.commitStatusExpr is only for the types that set a commit's
                status
              rule: '!has(self.commitStatusExpr) || self.type in [''azuredevops'',
                ''bitbucket'', ''bitbucketserver'', ''gitea'', ''github'', ''gitlab'']'
        type: object
    served: true
    storage: true
    subresources: {}
