apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reconcilers.evenkeel.dev
spec:
  group: evenkeel.dev
  names:
    kind: Reconciler
    plural: reconcilers
    singular: reconciler
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.parent.kind
      name: Parent
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.parents.total
      name: Parents
      type: integer
    - jsonPath: .status.parents.ready
      name: Parents-Ready
      type: integer
    - jsonPath: .status.parents.progressing
      name: Progressing
      type: integer
    - jsonPath: .status.parents.failing
      name: Failing
      type: integer
    - jsonPath: .status.rollout.phase
      name: Rollout
      type: string
    - jsonPath: .status.revisions.stable
      name: Revision
      priority: 1
      type: string
    - jsonPath: .status.pendingApproval
      name: Approval
      priority: 1
      type: string
    - jsonPath: .spec.class
      name: Class
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "Describes one operator: the kind to watch, the children to own, and how to compute status."
        properties:
          spec:
            properties:
              allowNamespaces:
                description: Globs. A templated namespace must be the parent's own or match one of these.
                items:
                  type: string
                type: array
              beforeDelete:
                description: Children that are made when the parent is deleted, and must be ready before any other child goes.
                items:
                  anyOf:
                  - required:
                    - id
                    - object
                  - required:
                    - $use
                  properties:
                    $use:
                      description: "In place of `object`: a library's group, as `LIBRARY.NAME`. An `id` beside it becomes a prefix of the group's ids."
                      type: string
                    $with:
                      description: The values for the params of the group that `$use` names. They are templates.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    adopt:
                      description: Takes over an existing object that has no controller, with the fields that kubectl or Helm left.
                      type: boolean
                    deleteWhen:
                      description: "Retires the child: it is deleted in the foreground, and the parent stays Ready."
                      x-kubernetes-preserve-unknown-fields: true
                    dependsOn:
                      description: The ids of children that must be ready before this one is created or changed. It is deleted before them.
                      items:
                        type: string
                      type: array
                    forEach:
                      description: Makes one object for each `item` of a list or a map. The other keys are judged for each item.
                      x-kubernetes-preserve-unknown-fields: true
                    id:
                      description: Templates read the live child as `children.<id>`.
                      type: string
                    ignore:
                      description: JSONPaths of fields that take the template's value at creation, and are left to the cluster afterwards.
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    kinds:
                      description: The kinds that the object may be. With this, its `apiVersion` and `kind` may come from templates.
                      items:
                        properties:
                          apiVersion:
                            description: The group and version, such as `apps/v1`.
                            type: string
                          kind:
                            description: The kind, such as `Deployment`.
                            type: string
                        required:
                        - apiVersion
                        - kind
                        type: object
                      type: array
                    object:
                      description: The object's template. `apiVersion` and `kind` are literal without `kinds`; the namespace defaults to the parent's own.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    onDelete:
                      description: What happens when the child is no longer wanted or its parent goes. The default is `Delete`.
                      enum:
                      - Delete
                      - Orphan
                      type: string
                    onError:
                      description: What an item of `forEach` that fails does to the others. The default is `Fail`.
                      enum:
                      - Fail
                      - Skip
                      type: string
                    onImmutable:
                      description: What happens when a change touches an immutable field. The default is `Fail`.
                      enum:
                      - Fail
                      - Recreate
                      - RecreateKeepingDependents
                      type: string
                    optional:
                      description: Skips the child while the cluster does not serve its kind.
                      type: boolean
                    ownership:
                      description: How much of the object's life the engine manages. The default is `Full`.
                      enum:
                      - Full
                      - CreateOnly
                      - Once
                      - Patch
                      type: string
                    readyWhen:
                      description: When the child, read as `self`, is ready. The default is kstatus, made stricter for Jobs, failed Pods and outdated conditions.
                      x-kubernetes-preserve-unknown-fields: true
                    rolling:
                      description: Makes and changes the objects of `forEach` in order, each once the last is ready, and deletes them in reverse.
                      properties:
                        maxUnavailable:
                          description: "How many objects may be unready at a time: a number, or a percentage of the items. The default is 1."
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    when:
                      description: The child exists only while this is true.
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                type: array
              brake:
                description: Holds deletes back for an approval when there would be too many.
                properties:
                  atLeast:
                    description: "With a percentage: fewer deletes than this never trip the brake."
                    type: integer
                  maxDeletes:
                    description: "How many objects may go within `window`: a number, or a percentage of the definition's children."
                    x-kubernetes-preserve-unknown-fields: true
                  window:
                    description: How long a delete counts. The default is `10m`.
                    type: string
                required:
                - maxDeletes
                type: object
              calls:
                description: The calls of groups that `evenkeel build` has replaced by their entries. It is not written by hand.
                items:
                  description: What is left of a call of a group once its entries stand among the others.
                  properties:
                    entries:
                      description: The ids of the entries that read these params.
                      items:
                        type: string
                      type: array
                    group:
                      description: The group, as messages name it.
                      type: string
                    params:
                      description: The group's params, in the short schema notation.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    prefix:
                      description: What the call has put before each id. The entries read each other without it.
                      type: string
                    when:
                      description: The entries exist only while this is true.
                      x-kubernetes-preserve-unknown-fields: true
                    with:
                      description: The values for the params. They are templates.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    within:
                      description: The position, from 0, of the earlier call whose group has made this one.
                      type: integer
                  required:
                  - group
                  type: object
                type: array
              children:
                description: The objects that each parent owns. Templates read the live ones as `children.<id>`.
                items:
                  anyOf:
                  - required:
                    - id
                    - object
                  - required:
                    - $use
                  properties:
                    $use:
                      description: "In place of `object`: a library's group, as `LIBRARY.NAME`. An `id` beside it becomes a prefix of the group's ids."
                      type: string
                    $with:
                      description: The values for the params of the group that `$use` names. They are templates.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    adopt:
                      description: Takes over an existing object that has no controller, with the fields that kubectl or Helm left.
                      type: boolean
                    deleteWhen:
                      description: "Retires the child: it is deleted in the foreground, and the parent stays Ready."
                      x-kubernetes-preserve-unknown-fields: true
                    dependsOn:
                      description: The ids of children that must be ready before this one is created or changed. It is deleted before them.
                      items:
                        type: string
                      type: array
                    forEach:
                      description: Makes one object for each `item` of a list or a map. The other keys are judged for each item.
                      x-kubernetes-preserve-unknown-fields: true
                    id:
                      description: Templates read the live child as `children.<id>`.
                      type: string
                    ignore:
                      description: JSONPaths of fields that take the template's value at creation, and are left to the cluster afterwards.
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    kinds:
                      description: The kinds that the object may be. With this, its `apiVersion` and `kind` may come from templates.
                      items:
                        properties:
                          apiVersion:
                            description: The group and version, such as `apps/v1`.
                            type: string
                          kind:
                            description: The kind, such as `Deployment`.
                            type: string
                        required:
                        - apiVersion
                        - kind
                        type: object
                      type: array
                    object:
                      description: The object's template. `apiVersion` and `kind` are literal without `kinds`; the namespace defaults to the parent's own.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    onDelete:
                      description: What happens when the child is no longer wanted or its parent goes. The default is `Delete`.
                      enum:
                      - Delete
                      - Orphan
                      type: string
                    onError:
                      description: What an item of `forEach` that fails does to the others. The default is `Fail`.
                      enum:
                      - Fail
                      - Skip
                      type: string
                    onImmutable:
                      description: What happens when a change touches an immutable field. The default is `Fail`.
                      enum:
                      - Fail
                      - Recreate
                      - RecreateKeepingDependents
                      type: string
                    optional:
                      description: Skips the child while the cluster does not serve its kind.
                      type: boolean
                    ownership:
                      description: How much of the object's life the engine manages. The default is `Full`.
                      enum:
                      - Full
                      - CreateOnly
                      - Once
                      - Patch
                      type: string
                    readyWhen:
                      description: When the child, read as `self`, is ready. The default is kstatus, made stricter for Jobs, failed Pods and outdated conditions.
                      x-kubernetes-preserve-unknown-fields: true
                    rolling:
                      description: Makes and changes the objects of `forEach` in order, each once the last is ready, and deletes them in reverse.
                      properties:
                        maxUnavailable:
                          description: "How many objects may be unready at a time: a number, or a percentage of the items. The default is 1."
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    when:
                      description: The child exists only while this is true.
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                type: array
              class:
                description: Only the engine that is run with this `--class` runs the definition. The default is the engine without one.
                type: string
              files:
                additionalProperties:
                  description: A text, or the file that holds it.
                  properties:
                    path:
                      description: A file within RULES, relative to the definition's own. A definition in a cluster has `text` instead.
                      type: string
                    text:
                      description: The text itself, which `evenkeel build` puts in the place of `path`.
                      type: string
                  type: object
                description: Plain texts. Templates read them as `files.<name>`.
                type: object
              inputs:
                description: Objects that are watched and never written. Templates read them as `inputs.<id>`.
                items:
                  properties:
                    apiVersion:
                      description: The group and version. It may be a template.
                      type: string
                    forEach:
                      description: Gives one entry for each `item`, with `none` where the object or its kind is missing.
                      x-kubernetes-preserve-unknown-fields: true
                    group:
                      description: "Instead of `apiVersion`: the group, at its preferred version. The core group is `\"\"`."
                      type: string
                    id:
                      description: Templates read the input as `inputs.<id>`.
                      type: string
                    kind:
                      description: The kind. It may be a template.
                      type: string
                    name:
                      description: Reads one object. It is undefined while the object is missing.
                      type: string
                    namespace:
                      description: The default is the parent's own. A literal `'*'` is every namespace.
                      type: string
                    onError:
                      description: With `Skip`, an item of `forEach` that fails gives `none` too, and is reported. The default is `Fail`.
                      enum:
                      - Fail
                      - Skip
                      type: string
                    optional:
                      description: Lets the definition start while the kind is not served. The input is then undefined.
                      type: boolean
                    selector:
                      description: "Reads a list, sorted by namespace and name: `matchLabels` and `matchExpressions`, or `{}` for all."
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - id
                  - kind
                  type: object
                type: array
              libraries:
                description: The libraries whose templates and groups `$use` can name. Without this key, `$use` is an ordinary key.
                items:
                  type: string
                type: array
              parent:
                description: The objects to reconcile. Templates read each one as `parent`. Without it, the definition runs once for the cluster.
                properties:
                  apiVersion:
                    description: The group and version, such as `example.com/v1`.
                    type: string
                  crd:
                    description: The engine makes and updates this CRD. It never deletes it, nor takes over one that it did not make.
                    properties:
                      categories:
                        description: Groups of kinds that `kubectl get` lists together, such as `all`.
                        items:
                          type: string
                        type: array
                      columns:
                        description: Columns for `kubectl get`, between Reason and Age.
                        items:
                          properties:
                            description:
                              description: What the column means.
                              type: string
                            format:
                              description: An OpenAPI format, such as `int32`.
                              type: string
                            jsonPath:
                              description: Where the value is, such as `.status.readyReplicas`.
                              type: string
                            name:
                              description: The heading. `Ready`, `Reason` or `Age` replaces the default column of that name.
                              type: string
                            priority:
                              description: Above 0, the column shows only with `-o wide`.
                              type: integer
                            type:
                              description: How kubectl prints the value. The default is `string`.
                              enum:
                              - string
                              - integer
                              - number
                              - boolean
                              - date
                              type: string
                          required:
                          - name
                          - jsonPath
                          type: object
                        type: array
                      fields:
                        description: "The fields of `spec` in the short notation, such as `size: integer | default=3 minimum=1`."
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      plural:
                        description: The resource name. The default is the kind's English plural in lower case.
                        type: string
                      scale:
                        description: Lets `kubectl scale` and autoscalers set a number in the spec. `{}` takes the default paths.
                        properties:
                          labelSelectorPath:
                            description: The selector of the Pods as a string, such as `.status.selector`. A HorizontalPodAutoscaler needs it.
                            type: string
                          specReplicasPath:
                            description: The wanted number. The default is `.spec.replicas`.
                            type: string
                          statusReplicasPath:
                            description: The present number. The default is `.status.replicas`.
                            type: string
                        type: object
                      scope:
                        description: Whether parents live in namespaces. The default is `Namespaced`.
                        enum:
                        - Namespaced
                        - Cluster
                        type: string
                      shortNames:
                        description: Other names for kubectl.
                        items:
                          type: string
                        type: array
                      spec:
                        description: The OpenAPI v3 schema of `spec`, in place of `fields`. Without either, any spec is accepted.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      status:
                        description: The OpenAPI v3 schema of `status`, in place of `statusFields`. Without either, any field is kept.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      statusFields:
                        description: The fields of `status` in the short notation, to which conditions are added.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      types:
                        description: Named types for `fields` and `statusFields`, in the same notation.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      validations:
                        description: CEL rules for the whole object, which the API server enforces. They see `self.spec` and `self.metadata.name`.
                        items:
                          properties:
                            fieldPath:
                              description: The field that a refusal names, such as `.spec.max`.
                              type: string
                            message:
                              description: What a refusal says, in one line.
                              type: string
                            messageExpression:
                              description: CEL that gives the message.
                              type: string
                            optionalOldSelf:
                              description: Runs a rule with `oldSelf` at creation too, where that is an empty optional.
                              type: boolean
                            reason:
                              description: The reason of a refusal, for programs. The default is `FieldValueInvalid`.
                              enum:
                              - FieldValueInvalid
                              - FieldValueForbidden
                              - FieldValueRequired
                              - FieldValueDuplicate
                              type: string
                            rule:
                              description: CEL that must be true, such as `self.spec.min <= self.spec.max`. With `oldSelf`, it judges only updates.
                              type: string
                          required:
                          - rule
                          type: object
                        type: array
                      versions:
                        description: More versions to serve with the same schema. That of `parent.apiVersion` is always served, and is the stored one.
                        items:
                          properties:
                            deprecated:
                              description: Whether the server warns every client that uses it. The default is true if it has a `deprecationWarning`.
                              type: boolean
                            deprecationWarning:
                              description: The text of that warning, in place of the server's own.
                              type: string
                            name:
                              description: Without the group, such as `v1alpha1`.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                    type: object
                  deleteWhen:
                    description: Deletes the parent itself once this is true.
                    x-kubernetes-preserve-unknown-fields: true
                  kind:
                    description: "Any kind: built in or custom, namespaced or not."
                    type: string
                  namespaces:
                    description: Only objects in these namespaces are parents.
                    items:
                      type: string
                    type: array
                  onUnselect:
                    description: What happens to the children and patches of a parent that stops matching. The default is `Release`.
                    enum:
                    - Release
                    - Delete
                    type: string
                  selector:
                    description: Only objects with these labels are parents.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                        items:
                          description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                  when:
                    description: Only objects for which this is true are parents. It may read nothing but `parent`.
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - apiVersion
                - kind
                type: object
              preconditions:
                description: While one of these fails, no child is created, changed or deleted.
                items:
                  properties:
                    holdStatus:
                      description: Leaves status unwritten too.
                      type: boolean
                    message:
                      description: The message of `Reconciled=False`. It may be a template.
                      type: string
                    reason:
                      description: The CamelCase reason of `Reconciled=False`. The default is `PreconditionFailed`.
                      type: string
                    require:
                      description: What must be true. A missing value counts as not met.
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - require
                  type: object
                type: array
              previousNames:
                description: Names that this definition had. It takes over their children, finalizers and memory once they are removed.
                items:
                  type: string
                type: array
              rollout:
                description: Brings an edit of this spec to a few parents first, and stops if they fail.
                properties:
                  deadline:
                    description: How long a step's parents may take to become Ready. The default is `10m`.
                    type: string
                  maxFailed:
                    description: "How many parents may fail: a number, or a percentage of those that have moved. The default is 0."
                    x-kubernetes-preserve-unknown-fields: true
                  onFailure:
                    description: What happens when more fail. The default is `Halt`.
                    enum:
                    - Halt
                    - Rollback
                    type: string
                  soak:
                    description: How long a step's parents must stay Ready. The default is `1m`.
                    type: string
                  steps:
                    description: Each step adds parents to those before it, and what is left follows the last. Only affected parents count.
                    items:
                      description: One of `selector`, `percent` and `approve`.
                      properties:
                        approve:
                          description: Waits until someone approves the hash in `status.pendingApproval`.
                          type: boolean
                        percent:
                          description: Moves affected parents until this share of them has moved, from 1 to 100.
                          type: integer
                        selector:
                          description: Moves the affected parents that have these labels.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                              items:
                                description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                      type: object
                    type: array
                type: object
              serviceAccount:
                description: Inputs and children are read and written as this account.
                properties:
                  name:
                    description: The account's name.
                    type: string
                  namespace:
                    description: The account's namespace.
                    type: string
                required:
                - namespace
                - name
                type: object
              status:
                description: |-
                  How to compute the parent's status. Without this key or `parent.crd`, status is left to someone else. Without a
                  parent, it is shown in the `status.result` of the definition.
                properties:
                  builtin:
                    description: Which built-in parts to write. The default is all that Kubernetes does not itself write on the parent's kind.
                    items:
                      enum:
                      - observedGeneration
                      - Reconciled
                      - Ready
                      - Stalled
                      - Contested
                      - Skipped
                      type: string
                    type: array
                  conditions:
                    description: Conditions to compute. A type here replaces the built-in one.
                    items:
                      properties:
                        cases:
                          description: The first case that matches wins. No match gives `Unknown`.
                          items:
                            properties:
                              message:
                                description: Text for people. It may be a template.
                                type: string
                              reason:
                                description: A CamelCase word. It may be a template. The default is the condition's type.
                                type: string
                              status:
                                description: "`True`, `False`, `Unknown`, a boolean, or a template that gives one of them."
                                x-kubernetes-preserve-unknown-fields: true
                              when:
                                description: When the case matches. Without it, it always does.
                                x-kubernetes-preserve-unknown-fields: true
                            required:
                            - status
                            type: object
                          type: array
                        removeWhen:
                          description: Removes the condition while this is true.
                          x-kubernetes-preserve-unknown-fields: true
                        type:
                          description: The condition's type, such as `Available`.
                          type: string
                      required:
                      - type
                      - cases
                      type: object
                    type: array
                  fields:
                    description: A template of fields under `.status`. A field that reads something missing is left out.
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              suspend:
                description: "Stops reconciling every parent. For one parent, annotate it with `evenkeel.dev/paused: \"true\"`."
                type: boolean
              takeOverFrom:
                description: Adopts what this tool made for each parent, and the CRD that kro made. Stop the tool first.
                enum:
                - kro
                - kyverno
                type: string
              vars:
                description: Named templates, read as `vars.<name>`. They can read anything that is visible where they are used.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
          status:
            default:
              observedGeneration: -1
            description: Whether the definition runs, and how its parents, its rollout and its brake are doing.
            properties:
              brake:
                description: Present while the brake holds deletes back.
                properties:
                  deleted:
                    description: How many have gone within it.
                    type: integer
                  examples:
                    description: A few of those, each with its reason.
                    items:
                      type: string
                    type: array
                  limit:
                    description: How many objects may go within the window.
                    type: integer
                  waiting:
                    description: How many wait.
                    type: integer
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              engine:
                description: The engine that answers for the definition.
                properties:
                  class:
                    description: Its class. It differs from `spec.class` until an engine of that class has taken the definition.
                    type: string
                  namespace:
                    description: Where it keeps the definition's records.
                    type: string
                  stopped:
                    description: Whether it has let go, so that another may take the definition.
                    type: boolean
                type: object
              lastGoodSpec:
                description: The last spec that ran, as JSON. It runs while a newer one cannot.
                type: string
              observedGeneration:
                format: int64
                type: integer
              parents:
                description: How the parents are doing.
                properties:
                  failing:
                    description: Those that are stalled, or whose requests fail.
                    type: integer
                  paused:
                    description: Those that are left alone, by their annotation or by `suspend`.
                    type: integer
                  progressing:
                    description: Those that wait for a child or an input.
                    type: integer
                  ready:
                    description: Those whose children are all as rendered, and ready.
                    type: integer
                  reasons:
                    description: The commonest reasons why parents are not ready.
                    items:
                      properties:
                        count:
                          description: How many parents have it.
                          type: integer
                        names:
                          description: A few of those parents.
                          items:
                            type: string
                          type: array
                        reason:
                          description: As in a parent's condition.
                          type: string
                      type: object
                    type: array
                  total:
                    description: All the objects that the definition selects.
                    type: integer
                type: object
              pendingApproval:
                description: The hash to give to `evenkeel approve`, or to put in the annotation `evenkeel.dev/approve`.
                type: string
              pendingChange:
                description: What that hash approves.
                type: string
              result:
                description: For a definition without a parent, the fields and conditions that a parent's status would have.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              revisions:
                description: The versions of the spec, each named by its hash.
                properties:
                  history:
                    description: Newest first.
                    items:
                      properties:
                        at:
                          description: When the engine first ran it, in RFC 3339.
                          type: string
                        revision:
                          description: The hash of the spec.
                          type: string
                      type: object
                    type: array
                  namespace:
                    description: Where the engine keeps them.
                    type: string
                  stable:
                    description: What new parents get, and what a rollback returns to.
                    type: string
                type: object
              rollout:
                description: The rollout of the newest revision.
                properties:
                  affected:
                    description: The parents for which the two revisions differ.
                    type: integer
                  changed:
                    description: Objects to change.
                    type: integer
                  created:
                    description: Objects to create.
                    type: integer
                  deleted:
                    description: Objects to delete, and patches to withdraw.
                    type: integer
                  failing:
                    description: A few of the parents that ended it.
                    items:
                      properties:
                        message:
                          description: The same in full.
                          type: string
                        name:
                          description: With its namespace, if it has one.
                          type: string
                        reason:
                          description: Why it is not ready, in one word.
                          type: string
                      type: object
                    type: array
                  id:
                    description: Tells this rollout from another one of the same revision. A rollback by hand names it.
                    type: string
                  moved:
                    description: How many of the affected parents have left the stable revision.
                    type: integer
                  phase:
                    description: |-
                      Planning, Progressing or AwaitingApproval while it goes on, and then Complete. Refused if it would break the
                      rendering of too many parents, and Halted or RolledBack if too many have failed.
                    enum:
                    - Planning
                    - Progressing
                    - AwaitingApproval
                    - Refused
                    - Halted
                    - RolledBack
                    - Complete
                    type: string
                  renderErrors:
                    description: The parents that render under the stable revision only.
                    type: integer
                  revision:
                    description: The revision that it brings.
                    type: string
                  step:
                    description: The current step, from 1.
                    type: integer
                  steps:
                    description: The number of steps, with the last one that moves all that is left.
                    type: integer
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: libraries.evenkeel.dev
spec:
  group: evenkeel.dev
  names:
    kind: Library
    plural: libraries
    singular: library
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Templates and groups of children that Reconcilers share. Those report its mistakes.
        properties:
          spec:
            properties:
              groups:
                additionalProperties:
                  properties:
                    children:
                      description: Entries as in a definition. They can read only `params`, and each other as `children.<id>`.
                      items:
                        anyOf:
                        - required:
                          - id
                          - object
                        - required:
                          - $use
                        properties:
                          $use:
                            description: "In place of `object`: a library's group, as `LIBRARY.NAME`. An `id` beside it becomes a prefix of the group's ids."
                            type: string
                          $with:
                            description: The values for the params of the group that `$use` names. They are templates.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          adopt:
                            description: Takes over an existing object that has no controller, with the fields that kubectl or Helm left.
                            type: boolean
                          deleteWhen:
                            description: "Retires the child: it is deleted in the foreground, and the parent stays Ready."
                            x-kubernetes-preserve-unknown-fields: true
                          dependsOn:
                            description: The ids of children that must be ready before this one is created or changed. It is deleted before them.
                            items:
                              type: string
                            type: array
                          forEach:
                            description: Makes one object for each `item` of a list or a map. The other keys are judged for each item.
                            x-kubernetes-preserve-unknown-fields: true
                          id:
                            description: Templates read the live child as `children.<id>`.
                            type: string
                          ignore:
                            description: JSONPaths of fields that take the template's value at creation, and are left to the cluster afterwards.
                            items:
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          kinds:
                            description: The kinds that the object may be. With this, its `apiVersion` and `kind` may come from templates.
                            items:
                              properties:
                                apiVersion:
                                  description: The group and version, such as `apps/v1`.
                                  type: string
                                kind:
                                  description: The kind, such as `Deployment`.
                                  type: string
                              required:
                              - apiVersion
                              - kind
                              type: object
                            type: array
                          object:
                            description: The object's template. `apiVersion` and `kind` are literal without `kinds`; the namespace defaults to the parent's own.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          onDelete:
                            description: What happens when the child is no longer wanted or its parent goes. The default is `Delete`.
                            enum:
                            - Delete
                            - Orphan
                            type: string
                          onError:
                            description: What an item of `forEach` that fails does to the others. The default is `Fail`.
                            enum:
                            - Fail
                            - Skip
                            type: string
                          onImmutable:
                            description: What happens when a change touches an immutable field. The default is `Fail`.
                            enum:
                            - Fail
                            - Recreate
                            - RecreateKeepingDependents
                            type: string
                          optional:
                            description: Skips the child while the cluster does not serve its kind.
                            type: boolean
                          ownership:
                            description: How much of the object's life the engine manages. The default is `Full`.
                            enum:
                            - Full
                            - CreateOnly
                            - Once
                            - Patch
                            type: string
                          readyWhen:
                            description: When the child, read as `self`, is ready. The default is kstatus, made stricter for Jobs, failed Pods and outdated conditions.
                            x-kubernetes-preserve-unknown-fields: true
                          rolling:
                            description: Makes and changes the objects of `forEach` in order, each once the last is ready, and deletes them in reverse.
                            properties:
                              maxUnavailable:
                                description: "How many objects may be unready at a time: a number, or a percentage of the items. The default is 1."
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          when:
                            description: The child exists only while this is true.
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      type: array
                    params:
                      description: "What a call may pass, in the short schema notation: `app: string | required=true`."
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - children
                  type: object
                description: The same in `children` or `beforeDelete` puts the entries of one of these there.
                type: object
              libraries:
                description: The other libraries that this one uses.
                items:
                  type: string
                type: array
              templates:
                additionalProperties:
                  properties:
                    params:
                      description: "What a call may pass, in the short schema notation: `app: string | required=true`."
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    template:
                      description: Any template. It can read only `params`.
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - template
                  type: object
                description: "`{$use: LIBRARY.NAME, $with: {...}}` puts one of these in the place of any node of a template."
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
