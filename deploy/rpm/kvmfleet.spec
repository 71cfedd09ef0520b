# For Fedora. Build it from the project's folder:
#   git archive --prefix=kvmfleet-0.1.0/ -o ~/rpmbuild/SOURCES/kvmfleet-0.1.0.tar.gz HEAD
#   rpmbuild -bb deploy/rpm/kvmfleet.spec
Name:           kvmfleet
Version:        0.1.0
Release:        1%{?dist}
Summary:        Show which KVM guests pay for virtualization, and why
License:        BSD-2-Clause
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  bpftool clang cmake gcc make python3 systemd-rpm-macros
BuildRequires:  libunistring-devel protobuf-c-compiler protobuf-devel stb-devel uthash-devel
BuildRequires:  pkgconfig(expat) pkgconfig(inih) pkgconfig(jansson) pkgconfig(libbpf) >= 1.0
BuildRequires:  pkgconfig(libcap) pkgconfig(libcrypto) >= 3.0 pkgconfig(libmicrohttpd)
BuildRequires:  pkgconfig(libpcre2-8) pkgconfig(libprotobuf-c) pkgconfig(libssl)
BuildRequires:  pkgconfig(libcurl) pkgconfig(libtraceevent) pkgconfig(libuv) pkgconfig(libzstd)
BuildRequires:  pkgconfig(ncursesw) pkgconfig(sqlite3) pkgconfig(zlib)
Suggests:       %{name}-agent

%description
kvmfleet shows the exits and vCPU time of a KVM fleet by host, guest, vCPU
and reason, live or from an archive. This package has the command for
operators, and the manual.

%package agent
Summary:        Count a hypervisor's KVM exits for kvmfleet

%description agent
The agent counts exits and vCPU time inside the kernel, names the guests, and
ships the counts to an aggregator over mutual TLS.

%package aggregator
Summary:        Store a KVM fleet's measurements for kvmfleet
Recommends:     %{name}
Requires(post): /usr/bin/systemd-sysusers

%description aggregator
The aggregator enrolls agents, keeps what they measure in an archive, and
answers queries.

%prep
%autosetup

%build
%{?set_build_flags}
cmake -S . -B build -DCMAKE_INSTALL_PREFIX=%{_prefix}
cmake --build build %{?_smp_mflags} --target describe-kvmfleet describe-kvmfleet-agent \
    describe-kvmfleet-aggregator

%install
DESTDIR=%{buildroot} cmake --install build
install -d -m 700 %{buildroot}%{_localstatedir}/lib/kvmfleet-agent

%post agent
%systemd_post kvmfleet-agent.service

%preun agent
%systemd_preun kvmfleet-agent.service

%postun agent
%systemd_postun_with_restart kvmfleet-agent.service

%post aggregator
systemd-sysusers kvmfleet-aggregator.conf
%systemd_post kvmfleet-aggregator.service

%preun aggregator
%systemd_preun kvmfleet-aggregator.service

%postun aggregator
%systemd_postun_with_restart kvmfleet-aggregator.service

%files
%license LICENSE
%doc %{_docdir}/kvmfleet
%dir %{_sysconfdir}/kvmfleet
%config(noreplace) %{_sysconfdir}/kvmfleet/kvmfleet.conf
%{_bindir}/kvmfleet
%{_mandir}/man1/kvmfleet*
%{_datadir}/bash-completion/completions/kvmfleet
%{_datadir}/zsh/site-functions/_kvmfleet
%dir %{_datadir}/kvmfleet
%dir %{_datadir}/kvmfleet/settings
%{_datadir}/kvmfleet/settings/kvmfleet.conf

%files agent
%license LICENSE
%dir %{_sysconfdir}/kvmfleet
%config(noreplace) %{_sysconfdir}/kvmfleet/agent.conf
%{_bindir}/kvmfleet-agent
%{_unitdir}/kvmfleet-agent.service
%{_mandir}/man8/kvmfleet-agent*
%{_datadir}/bash-completion/completions/kvmfleet-agent
%{_datadir}/zsh/site-functions/_kvmfleet-agent
%dir %{_datadir}/kvmfleet
%dir %{_datadir}/kvmfleet/settings
%{_datadir}/kvmfleet/settings/agent.conf
%dir %{_localstatedir}/lib/kvmfleet-agent

%files aggregator
%license LICENSE
%dir %{_sysconfdir}/kvmfleet
%config(noreplace) %{_sysconfdir}/kvmfleet/aggregator.conf
%{_bindir}/kvmfleet-aggregator
%{_unitdir}/kvmfleet-aggregator.service
%{_sysusersdir}/kvmfleet-aggregator.conf
%{_mandir}/man8/kvmfleet-aggregator*
%{_datadir}/bash-completion/completions/kvmfleet-aggregator
%{_datadir}/zsh/site-functions/_kvmfleet-aggregator
%dir %{_datadir}/kvmfleet
%dir %{_datadir}/kvmfleet/settings
%{_datadir}/kvmfleet/settings/aggregator.conf
%{_datadir}/kvmfleet/prometheus
