/* The templates that `job gke-template-extract` writes. */
#include "manifest/custom/custom.h"

static const char jobset[] =
    "{{/*\n"
    "  Unedited, this gives just what muster builds without it. .JobSet is that object, and\n"
    "\n"
    "    entries INDENT VALUE KEY...\n"
    "\n"
    "  writes a list, or a map without those keys. So add your own lines beside an `entries`, or\n"
    "  leave a key out of it and write that key yourself. gcluster's fields are there too.\n"
    "*/ -}}\n"
    "apiVersion: jobset.x-k8s.io/v1alpha2\n"
    "kind: JobSet\n"
    "metadata:\n"
    "  name: {{ .WorkloadName }}\n"
    "  labels:\n"
    "  {{- entries 4 .JobSet.metadata.labels }}\n"
    "  annotations:\n"
    "  {{- entries 4 .JobSet.metadata.annotations }}\n"
    "spec:\n"
    "  ttlSecondsAfterFinished: {{ .TtlSecondsAfterFinished }}\n"
    "  {{- entries 2 .JobSet.spec \"ttlSecondsAfterFinished\" \"replicatedJobs\" }}\n"
    "  replicatedJobs:\n"
    "  {{- range .JobSet.spec.replicatedJobs }}\n"
    "  - name: {{ .name }}\n"
    "    replicas: {{ .replicas }}\n"
    "    template:\n"
    "      {{- entries 6 .template \"spec\" }}\n"
    "      spec:\n"
    "        {{- entries 8 .template.spec \"template\" }}\n"
    "        {{- with .template.spec.template }}\n"
    "        template:\n"
    "          metadata:\n"
    "            labels:\n"
    "            {{- entries 14 .metadata.labels }}\n"
    "            annotations:\n"
    "            {{- entries 14 (index .metadata \"annotations\") }}\n"
    "          spec:\n"
    "            {{- entries 12 .spec \"initContainers\" \"containers\" \"volumes\" }}\n"
    "            initContainers:\n"
    "            {{- entries 12 (index .spec \"initContainers\") }}\n"
    "            containers:\n"
    "            {{- range .spec.containers }}\n"
    "            - name: {{ .name }}\n"
    "              image: {{ .image }}\n"
    "              env:\n"
    "              {{- entries 14 .env }}\n"
    "              volumeMounts:\n"
    "              {{- entries 14 (index . \"volumeMounts\") }}\n"
    "              {{- entries 14 . \"name\" \"image\" \"env\" \"volumeMounts\" }}\n"
    "            {{- end }}\n"
    "            volumes:\n"
    "            {{- entries 12 (index .spec \"volumes\") }}\n"
    "        {{- end }}\n"
    "  {{- end }}\n";

#define VOLUME                                                                                     \
    "apiVersion: v1\n"                                                                             \
    "kind: PersistentVolume\n"                                                                     \
    "metadata:\n"                                                                                  \
    "  name: {{ .PVName }}\n"                                                                      \
    "spec:\n"                                                                                      \
    "  accessModes: [ReadWriteMany]\n"                                                             \
    "  capacity: {storage: {{ .Capacity }}}\n"                                                     \
    "  storageClassName: \"{{ .StorageClassName }}\"\n"                                            \
    "  persistentVolumeReclaimPolicy: Retain\n"                                                    \
    "  claimRef: {namespace: {{ .Namespace }}, name: {{ .PVCName }}}\n"

#define CLAIM                                                                                      \
    "---\n"                                                                                        \
    "apiVersion: v1\n"                                                                             \
    "kind: PersistentVolumeClaim\n"                                                                \
    "metadata:\n"                                                                                  \
    "  name: {{ .PVCName }}\n"                                                                     \
    "  namespace: {{ .Namespace }}\n"                                                              \
    "spec:\n"                                                                                      \
    "  accessModes: [ReadWriteMany]\n"                                                             \
    "  resources: {requests: {storage: {{ .Capacity }}}}\n"                                        \
    "  storageClassName: \"{{ .StorageClassName }}\"\n"                                            \
    "  volumeName: {{ .PVName }}\n"

static const char filestore[] = VOLUME "  nfs:\n"
                                       "    server: {{ .IP }}\n"
                                       "    path: /{{ .Share }}\n" CLAIM;

static const char bucket[] =
    VOLUME "  mountOptions:\n"
           "  {{- entries 2 .MountOptions }}\n"
           "  csi:\n"
           "    driver: gcsfuse.csi.storage.gke.io\n"
           "    volumeHandle: {{ .VolumeHandle }}\n"
           "    volumeAttributes: {{ or (entries 6 .VolumeAttributes) \"{}\" }}\n" CLAIM;

static const char local_queue[] = "apiVersion: {{ .APIVersion }}\n"
                                  "kind: LocalQueue\n"
                                  "metadata:\n"
                                  "  name: {{ .LocalQueueName }}\n"
                                  "  namespace: {{ .Namespace }}\n"
                                  "spec:\n"
                                  "  clusterQueue: {{ .ClusterQueueName }}\n";

static const char priority_classes[] =
    "{{ range .Classes }}\n"
    "---\n"
    "apiVersion: scheduling.k8s.io/v1\n"
    "kind: PriorityClass\n"
    "metadata:\n"
    "  name: {{ .metadata.name }}\n"
    "value: {{ .value }}\n"
    "{{- entries 0 . \"apiVersion\" \"kind\" \"metadata\" \"value\" }}\n"
    "{{- end }}\n";

const struct pair custom_starters[] = {
    {"jobset.tmpl", jobset},
    {"pathways_jobset.tmpl", jobset},
    {"filestore.tmpl", filestore},
    {"gcs_fuse_pv_pvc.tmpl", bucket},
    {"local_queue.tmpl", local_queue},
    {"priority_classes.tmpl", priority_classes},
    {0},
};
