# The stand-in has the driver's soname. No package may come to depend on it for that.
%global __provides_exclude ^libcuda\\.so
%global __requires_exclude ^libcuda\\.so

Name:           cuda-shim
Version:        0.2.0
Release:        1%{?dist}
Summary:        Loader for NVIDIA's CUDA driver
License:        MIT OR Apache-2.0
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  cargo >= 1.89
BuildRequires:  gcc
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}

%description
The command that explains a host's CUDA drivers, checks whether binaries will
run on a driver, and patches or runs them to use the shim.

%package libs
Summary:        Shared library of %{name}

%description libs
A program that links against this library in place of the driver starts on any
host, finds that host's driver, and can make driver-API calls on drivers that
are older than its toolkit. It neither holds nor needs a driver.

%package devel
Summary:        Development files of %{name}
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}

%description devel
The files for pkg-config and CMake, and headers with which a driver-API program
builds where there is no CUDA toolkit.

%prep
%autosetup

%build

%install
export CARGO_NET_OFFLINE=true
cargo xtask dist --destdir %{buildroot} --prefix %{_prefix} --libdir %{_libdir}

%files
%{_bindir}/cuda-shim
%{_libdir}/cuda-shim/
%{_datadir}/cuda-shim/
%{_datadir}/bash-completion/completions/cuda-shim
%{_datadir}/fish/vendor_completions.d/cuda-shim.fish
%{_datadir}/zsh/site-functions/_cuda-shim
%{_mandir}/man1/cuda-shim*.1*

%files libs
%license LICENSE-APACHE LICENSE-MIT
%{_libdir}/libcuda_shim.so.1

%files devel
%{_includedir}/cuda_shim.h
%{_includedir}/cuda-shim/
%{_libdir}/libcuda_shim.so
%{_libdir}/cmake/CudaShim/
%{_libdir}/pkgconfig/cuda-shim.pc
%{_libdir}/pkgconfig/cuda-shim-headers.pc

%changelog
* Fri Dec 25 2026 The cuda-shim project - 0.2.0-1
- Initial release.
