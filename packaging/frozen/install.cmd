@echo off
rem Adds this folder's app to "Open with" for scans, for this user alone.
reg add "HKCU\Software\Classes\mrigui.scan\shell\open\command" /f /ve /d "\"%~dp0mrigui-window.exe\" open \"%%1\""
for %%e in (dcm nii mgz nrrd nhdr mha mhd mnc mrd cfl) do reg add "HKCU\Software\Classes\.%%e\OpenWithProgids" /f /v mrigui.scan /t REG_NONE
