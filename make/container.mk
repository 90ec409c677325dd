# The container image, and the tests of it and of the chart in a Kubernetes of their own.

CONTAINER := $(BUILD)/image
# Shipped templates by name, and recipes by the path of their folder.
IMAGE_TEMPLATES ?= base data-analysis

.PHONY: image

image:
	@[ "$$(id -u)" = 0 ] || { echo "Building the image needs root." >&2; exit 1; }
	@scripts/install-packages build template deb container
	@rm -rf $(CONTAINER)/programs
	@$(MAKE) --no-print-directory --silent install gvisor DESTDIR=$(CONTAINER)/programs PREFIX=/usr/local
	@packaging/image/build $(CONTAINER) $(VERSION) $(GVISOR_DIR) $(IMAGE_TEMPLATES)

LAB := $(BUILD)/lab
LAB_TESTS := tests/cluster/kubernetes
KUBERNETES_VERSION := 1.34.3
LAB_CONDA := $(patsubst %,kubernetes-%=$(KUBERNETES_VERSION),server node client) \
	kubernetes-helm=4.2.0 etcd=3.4.16 runc=1.4.1

.PHONY: test-cluster test-kubernetes lab-tools

test-cluster: all
	@scripts/install-packages test gvisor javascript browser cluster lab
	@$(SUBMAKE) gvisor test-setup lab-tools
	@$(MAKE) --no-print-directory test-nodes
	@$(MAKE) --no-print-directory test-kubernetes

test-kubernetes: export CELLBRIDGE_BUILD = $(abspath $(BUILD))
test-kubernetes: image lab-tools
	$(LAB_TESTS)/lab run $(PYTEST) -x $(LAB_TESTS) $(TEST_ARGS)

lab-tools: $(LAB)/conda/bin/helm $(LAB)/debian/usr/bin/containerd $(LAB)/pause/oci-layout

$(LAB)/conda/bin/helm:
	@micromamba create --quiet --yes --prefix $(abspath $(LAB))/conda --override-channels \
		--channel conda-forge $(LAB_CONDA)

# They are not installed, as containerd's package would start it for the whole machine.
$(LAB)/debian/usr/bin/containerd:
	@mkdir -p $(LAB)/debian && cd $(LAB)/debian && \
		apt-get download -qq -o APT::Sandbox::User=root containernetworking-plugins containerd && \
		dpkg-deb --extract containernetworking*.deb . && dpkg-deb --extract containerd*.deb . && rm *.deb

$(LAB)/pause/oci-layout: | $(VENV)/.installed
	@PYTHONPATH=tests/e2e $(VENV)/bin/python $(LAB_TESTS)/pause_image.py $(@D)

bench test-kubernetes: $(BUILD)/s3/bin/minio
