#include "collector/proc/container.h"
#include "tests/unit/unit.h"

#define ID "3f2a9c41d07be85566aa01fe9d34c2b7718e0f5a4c6d92b3e1a7085f4d3c2b10"
#define OTHER_ID "aaaaaaaaaaaabbbbbbbbbbbbccccccccccccddddddddddddeeeeeeeeeeee0000"
#define UID "0f3c1a52-7be4-4d0e-9c55-2a6f0b8e91d7"
#define SLICE_UID "0f3c1a52_7be4_4d0e_9c55_2a6f0b8e91d7"
#define STATIC_UID "5d41402abc4b2a76b9719d911017c592"

static void make(const char *entry)
{
    g_autofree char *path = g_build_filename(unit_directory(), entry, NULL);
    CHECK_INT(g_mkdir_with_parents(path, 0700), 0);
}

static void check_labels(const char *cgroups, const char *want, bool is_final)
{
    char got[256];
    GString *labels = g_string_new(NULL);
    bool has_names = container_append_labels(labels, cgroups, unit_directory());
    g_strlcpy(got, labels->str, sizeof got);
    g_string_free(labels, TRUE);
    CHECK_STRING(got, want);
    CHECK_INT(has_names, is_final);
}

TEST(every_runtimes_cgroup_leads_to_the_kubelets_names)
{
    static const char *const cgroups[] = {
        "0::/kubepods/burstable/pod" UID "/" ID "\n",
        "0::/kubepods/pod" UID "/crio-" ID "\n",
        "0::/kubepods.slice/kubepods-pod" SLICE_UID ".slice/docker-" ID ".scope\n",
        "0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" SLICE_UID
        ".slice/crio-" ID ".scope/container\n",
        "0::/system.slice/containerd.service/kubepods-besteffort-pod" SLICE_UID
        ".slice:cri-containerd:" ID "\n",
        "12:rdma:/\n4:cpu,cpuacct:/kubepods/besteffort/pod" UID "/" ID "\n0::/\n",
        "0::/../../kubepods-besteffort-pod" SLICE_UID ".slice/cri-containerd-" ID ".scope\n",
        "0::/../cri-containerd-" ID ".scope\n",
        "0::/docker/" OTHER_ID "/kubelet/kubepods/pod" UID "/" ID "\n",
    };
    make("containers/cart-0_shop_web-app-" ID ".log");
    for (size_t i = 0; i < G_N_ELEMENTS(cgroups); i++) {
        check_labels(cgroups[i], ",namespace=shop,pod=cart-0,container=web-app", true);
    }
}

TEST(a_pods_directory_names_what_it_can)
{
    const char *cgroups = "0::/kubepods/pod" UID "/" ID "\n";
    check_labels(cgroups, ",container=3f2a9c41d07b", false);
    make("pods/shop_cart-0_" UID "/web");
    check_labels(cgroups, ",namespace=shop,pod=cart-0,container=web", false);
    make("pods/shop_cart-0_" UID "/proxy");
    check_labels(cgroups, ",namespace=shop,pod=cart-0,container=3f2a9c41d07b", false);
    make("pods/kube-system_etcd-node1_" STATIC_UID "/etcd");
    check_labels("0::/kubepods/burstable/pod" STATIC_UID "/" OTHER_ID "\n",
                 ",namespace=kube-system,pod=etcd-node1,container=etcd", false);
}

TEST(outside_kubernetes_a_container_has_its_short_id)
{
    check_labels("0::/system.slice/docker-" ID ".scope\n", ",container=3f2a9c41d07b", true);
    check_labels("0::/machine.slice/libpod-" ID ".scope/container", ",container=3f2a9c41d07b",
                 true);
    check_labels("5:pids:/libpod_parent/libpod-" ID "\n", ",container=3f2a9c41d07b", true);
    check_labels("0::/machine.slice/libpod-conmon-" ID ".scope\n", "", true);
    check_labels("0::/system.slice/podman.service\n", "", true);
    check_labels("", "", true);
}

TEST(a_name_cannot_add_a_label)
{
    make("containers/cart,admin=yes_shop_web-" ID ".log");
    check_labels("0::/docker/" ID "\n", ",container=3f2a9c41d07b", true);
}
