from support.service import Run, Service

CONFIGURATION = """
LoadModule mpm_prefork_module /usr/lib/apache2/modules/mod_mpm_prefork.so
LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
LoadModule perl_module /usr/lib/apache2/modules/mod_perl.so
ServerName shop
Listen 127.0.0.1:@PORT@
PidFile apache.pid
ErrorLog apache.log
StartServers 3
MinSpareServers 1
MaxRequestWorkers 3
PerlRequire @FOLDER@/Shop.pm
SetHandler modperl
PerlResponseHandler Shop
"""
APPLICATION = """
package Shop;
use Apache2::RequestRec;
use Apache2::RequestIO;
my @seen;
sub handler {
    my $request = shift;
    push @seen, $request->args . 'x' x 60_000;
    shift @seen if '@LEAKS@' ne 'true' && @seen > 10;
    $request->print('ok');
    return 0;
}
1;
"""


def command(run: Run) -> list[str]:
    run.write("Shop.pm", APPLICATION)
    return ["apache2", "-d", str(run.folder), "-f", run.write("apache.conf", CONFIGURATION), "-DNO_DETACH"]


SERVICE = Service("Apache with mod_perl, 3 workers", "a Perl array keeps a string for each request", "it keeps 10",
                  "leak", "Perl_", command)
