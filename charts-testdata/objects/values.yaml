# Goes into the ConfigMap that has the release's name.
note: first
# A Service, which Helm applies after the ConfigMap. A quota can refuse it.
service: false
# Makes a template fail.
broken: false
# More objects, by name. They are templates too.
objects: {}
# Hooks, by name: events, and optionally weight, delete (the policy), data, ttl,
# onlyOnInstall, and job (succeed, fail, or manual: nothing runs it). Without job it is a ConfigMap.
hooks: {}
