%global debug_package %{nil}

Name:           devices
Version:        1.0
Release:        1
Summary:        Example of a package that uses the CUDA driver API
License:        MIT OR Apache-2.0
BuildRequires:  gcc make pkgconfig(cuda-shim)

%description
Its dependency on the shim is found by rpmbuild.

%build
%make_build

%install
%make_install PREFIX=%{_prefix}

%files
%{_bindir}/devices
%{_prefix}/lib/devices/
